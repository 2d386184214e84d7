"""The environment that an executor gives a runner, and a server's preparation step."""

from pathlib import Path
from typing import NamedTuple

from evalplane.api.data import DataSource
from evalplane.api.judge import JudgeSpec
from evalplane.api.model import Credentials, ModelSpec

COLLECTOR_URL = "EVALPLANE_COLLECTOR_URL"
RUN_TOKEN = "EVALPLANE_RUN_TOKEN"
SERVER_KEY = "EVALPLANE_SERVER_KEY"
"""The key of the run's own model servers."""
MODEL_CREDENTIAL = "EVALPLANE_MODEL_CREDENTIAL"
"""The endpoint's key, or the hub token."""
JUDGE_CREDENTIAL = "EVALPLANE_JUDGE_CREDENTIAL"
EMBEDDINGS_CREDENTIAL = "EVALPLANE_EMBEDDINGS_CREDENTIAL"
DATA_DIR = "EVALPLANE_DATA_DIR"
INPUTS = "EVALPLANE_INPUTS"
"""The folder under which ConfigMaps and volumes with data appear, each at its `mount_point`."""
TERMINATION_LOG = "EVALPLANE_TERMINATION_LOG"
"""A file for a Failure as JSON, for when the collector cannot take it."""


class HeaderCredential(NamedTuple):
    header: str
    variable: str
    field: str
    source: Credentials


def header_credentials(model: ModelSpec) -> list[HeaderCredential]:
    """The credentials in a service's headers, and the variable that brings each to a runner."""
    return [
        HeaderCredential(
            header.name,
            f"EVALPLANE_HEADER_{index}_CREDENTIAL",
            f"spec.model.service.headers[{index}].credentialsRef",
            Credentials.parse(header.credentials_ref),
        )
        for index, header in enumerate(model.service.headers if model.service else ())
        if header.credentials_ref
    ]


def mount_point(inputs: Path, source: DataSource) -> Path | None:
    """Where the ConfigMap or volume of a data source appears, if it has one."""
    if source.config_map:
        return inputs / "configmap" / source.config_map.name
    return inputs / "pvc" / source.pvc.name if source.pvc else None


def judge_credentials(judge: JudgeSpec | None) -> dict[str, tuple[str, str]]:
    """By the variable that carries it, each credentialsRef of a judge, after the field that holds it."""
    embeddings = judge and judge.embeddings
    named = {
        JUDGE_CREDENTIAL: ("judge.credentialsRef", judge and judge.credentials_ref),
        EMBEDDINGS_CREDENTIAL: ("judge.embeddings.credentialsRef", embeddings and embeddings.credentials_ref),
    }
    return {variable: (field, reference) for variable, (field, reference) in named.items() if reference}
