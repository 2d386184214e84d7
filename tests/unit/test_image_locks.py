import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.needs import ROOT

IMAGES = sorted(folder.name for folder in (ROOT / "runner-images").iterdir())
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def pins(image):
    lines = (ROOT / "runner-images" / image / "requirements.lock").read_text().splitlines()
    return [Requirement(line) for line in lines]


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
