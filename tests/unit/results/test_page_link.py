from evalplane.api.run import EvalRun
from evalplane.results.exporters.markdown import markdown
from tests.support.cluster.operator import evalrun


def test_a_summary_links_to_the_shared_page_and_the_address_adds_no_markup():
    run = EvalRun.model_validate(evalrun())
    assert "Run `run`." in markdown([run])
    run.status.url = "https://evals.test/namespaces/a/#view=run&id=u1) @all"
    assert "Run [`run`](https://evals.test/namespaces/a/#view=run&id=u1%29%20%40all)." in markdown([run])
