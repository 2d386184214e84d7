"""The project's images, built and pushed by scripts/build-images, and pulled by the digests that it prints."""

import pytest

from evalplane import __version__
from tests.support.cluster.images import reference

PROBE = """
import importlib.util, os, sys, tempfile
import evalplane
compiled = os.path.exists(importlib.import_module(sys.argv[1]).__cached__)
tempfile.TemporaryFile(dir=os.path.expanduser("~")).close()
print(evalplane.__version__, os.getuid(), compiled, importlib.util.find_spec("torch"))
"""


@pytest.mark.parametrize(
    ("image", "module"), [("operator", "kopf"), ("lm-eval", "lm_eval.evaluator"), ("judge", "rouge_score.rouge_scorer")]
)
def test_an_image_runs_restricted_on_a_read_only_root(image_values, cluster, image, module):
    pod = cluster.run_pod(reference(image_values, image), "python", "-c", PROBE, module)

    assert cluster.logs("probe").splitlines()[-1] == f"{__version__} 65532 True None"
    assert pod["status"]["containerStatuses"][0]["imageID"].endswith(image_values["images"][image]["digest"])
