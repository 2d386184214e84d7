from types import SimpleNamespace

import pytest

from evalplane.api.errors import InputError
from evalplane.results.index import ResultsIndex
from evalplane.web.server import LiveResults
from tests.support.builders import a_run


async def test_results_that_are_always_live_forget_a_run_as_soon_as_its_source_does():
    runs = [a_run()]
    source, uid = SimpleNamespace(runs=runs.copy, catalogue=dict), runs[0].metadata.uid
    results = LiveResults(ResultsIndex(source), always_live=True)
    assert await results.read(lambda index: index.run(uid), live=False) == runs.pop()
    with pytest.raises(InputError, match="The store has no run"):
        await results.read(lambda index: index.run(uid), live=False)
