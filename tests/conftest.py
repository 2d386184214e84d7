import pytest
from hypothesis import settings

from tests.support.command import SUPPORT, Command

pytest_plugins = ["tests.support.s3", "tests.support.trackers"]

settings.register_profile("quick", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def evalplane(tmp_path):
    return Command(tmp_path)


@pytest.fixture
def as_the_command(evalplane, monkeypatch):
    """This process gets the store, the runner and the folder that the command would."""
    for name, value in evalplane.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.syspath_prepend(SUPPORT / "plugin")
    monkeypatch.chdir(evalplane.folder)
