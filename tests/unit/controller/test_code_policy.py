import pytest

from evalplane.api.errors import InputError
from evalplane.controller.runs.checks import check
from evalplane.controller.settings import OperatorSettings
from tests.support.builders import a_plan, a_run

FLAG = "--confirm_run_unsafe_code"
FUNCTION = {"python": {"configMap": {"name": "app", "key": "app.py"}, "function": "chat"}}


def settings(**fields):
    images = {"operator": "operator", "runners": {"sums": "sums"}}
    return OperatorSettings(namespace="ops", store="/store", collector_url="http://collector", images=images, **fields)


@pytest.mark.parametrize(
    ("plan", "setting", "message"),
    [
        (a_plan(runs_code=True), "allow_code", "a runs code"),
        (a_plan(extra_args=[f"--limit 1 {FLAG}"]), "allow_code", "a runs code"),
        (a_plan(a_run(benchmarks=[{"name": "a", "extraArgs": [FLAG]}])), "allow_code", "a runs code"),
        (a_plan(a_run(model=FUNCTION)), "allow_code", "spec.model.python: it runs code"),
        (a_plan(a_run(allowUnsandboxed=True), runs_code=True), "allow_unsandboxed", "spec.allowUnsandboxed"),
    ],
)
def test_an_administrator_can_forbid_what_is_allowed_by_default(plan, setting, message):
    check(plan, settings())
    check(a_plan(), settings(**{setting: False}))

    with pytest.raises(InputError, match=message):
        check(plan, settings(**{setting: False}))
