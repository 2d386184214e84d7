import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.needs import ROOT

IMAGES = sorted(folder.name for folder in (ROOT / "runner-images").iterdir())
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def entries(lock):
    return [line for line in lock.read_text().replace("\\\n", "").splitlines() if not line.startswith("#")]


def pins(image):
    lock = ROOT / "runner-images" / image / "requirements.lock"
    return [Requirement(entry.partition("--hash")[0]) for entry in entries(lock)]


def test_every_pin_has_a_hash():
    locked = [entry for lock in ROOT.glob("runner-images/*/*.lock") for entry in entries(lock)]
    assert locked and [entry for entry in locked if "--hash=sha256:" not in entry] == []


@pytest.mark.parametrize("image", IMAGES)
def test_a_lock_file_satisfies_pyproject(image):
    project = PYPROJECT["project"]
    extra = image.replace("evalkit", "rtl")
    wanted = project["dependencies"] + project["optional-dependencies"][extra] + PYPROJECT["build-system"]["requires"]
    locked = pins(image)
    for requirement in map(Requirement, wanted):
        name = canonicalize_name(requirement.name)
        versions = [specifier.version for pin in locked if pin.name == name for specifier in pin.specifier]
        assert versions and all(map(requirement.specifier.contains, versions)), f"{name}: run scripts/lock-images"


@pytest.mark.parametrize("image", IMAGES)
def test_a_lock_file_pins_exact_versions_from_no_particular_index(image):
    for pin in pins(image):
        assert [specifier.operator for specifier in pin.specifier] == ["=="]


@pytest.mark.parametrize("image", IMAGES)
def test_no_image_carries_torch_or_cuda(image):
    assert [pin.name for pin in pins(image) if pin.name.startswith(("torch", "nvidia-", "cuda-"))] == []


def test_every_runner_has_an_image():
    in_anothers = {"bfcl", "livecodebench", "rtl", "safety"}
    assert set(PYPROJECT["project"]["entry-points"]["evalplane.runners"]) <= {*in_anothers, *IMAGES}
