from evalplane.api.status import Phase
from evalplane.controller.suites.ranking import rank
from evalplane.store.runs import Store
from tests.support.builders import a_result, a_run


def test_a_run_that_has_not_reached_the_ledger_is_waited_for_and_one_that_was_pruned_is_not(tmp_path):
    store, first = Store(str(tmp_path)), a_run("first", uid="u1")
    first.status.phase, first.status.results = Phase.SUCCEEDED, [a_result()]
    store.record(first)
    assert rank(store, "team", ["u1", "u2"], on_cluster={"u2"}) is None
    assert rank(store, "team", ["u1", "u2"], on_cluster=set()).best.run == "first"
