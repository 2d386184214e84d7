import pytest
from hypothesis import settings

from tests.support.command import Command

pytest_plugins = ["tests.support.s3", "tests.support.trackers"]

settings.register_profile("quick", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def evalplane(tmp_path):
    return Command(tmp_path)
