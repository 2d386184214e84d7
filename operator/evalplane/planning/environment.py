"""The environment that an executor gives a runner, and a server's preparation step."""

from pathlib import Path
from typing import NamedTuple

from evalplane.api.data import FileSource
from evalplane.api.judge import JudgeSpec
from evalplane.api.model import Credentials, ModelSpec
from evalplane.api.providers import RequestOptions
from evalplane.api.service import ServiceSpec
from evalplane.planning.plan import Plan

COLLECTOR_URL = "EVALPLANE_COLLECTOR_URL"
COLLECTOR_CA = "EVALPLANE_COLLECTOR_CA"
"""With TLS, the one authority that may vouch for the collector, as PEM."""
RUN_TOKEN = "EVALPLANE_RUN_TOKEN"
SERVER_KEY = "EVALPLANE_SERVER_KEY"
"""The key of the run's own model servers."""
REPLICA = "EVALPLANE_REPLICA"
"""The UID of a warm server's pod."""
POD_IP = "EVALPLANE_POD_IP"
"""The address of a server's pod, on which it listens."""
MODEL_CREDENTIAL = "EVALPLANE_MODEL_CREDENTIAL"
"""The endpoint's key, or the hub token."""
JUDGE_CREDENTIAL = "EVALPLANE_JUDGE_CREDENTIAL"
EMBEDDINGS_CREDENTIAL = "EVALPLANE_EMBEDDINGS_CREDENTIAL"
DESTINATION_CREDENTIAL = "EVALPLANE_DESTINATION_CREDENTIAL"
DATA_DIR = "EVALPLANE_DATA_DIR"
INPUTS = "EVALPLANE_INPUTS"
"""The folder under which ConfigMaps and volumes with data appear, each at its `mount_point`."""
TERMINATION_LOG = "EVALPLANE_TERMINATION_LOG"
"""A file for a Failure as JSON, for when the collector cannot take it."""


def collector(url: str, authority: str | None) -> dict[str, str]:
    return {COLLECTOR_URL: url} | ({COLLECTOR_CA: authority} if authority else {})


class Credential(NamedTuple):
    """A key that a runner needs: the variable that brings it, the field that names it, and where it is kept."""

    variable: str
    field: str
    source: Credentials


def header_credentials(model: ModelSpec) -> dict[str, Credential]:
    """Those of a service or an endpoint, by the header's name."""
    return _of_headers(model.live, "HEADER", "spec.model.service" if model.service else "spec.model.endpoint")


def judge_header_credentials(judge: JudgeSpec | None) -> tuple[dict[str, Credential], dict[str, Credential]]:
    """Those of the judge, and those of its embeddings."""
    return (
        _of_headers(judge, "JUDGE_HEADER", "spec.judge"),
        _of_headers(judge.embeddings if judge else None, "EMBEDDINGS_HEADER", "spec.judge.embeddings"),
    )


def judge_variables(judge: JudgeSpec | None) -> list[str]:
    """All that may bring a key of the judge's."""
    in_headers = (each.variable for headers in judge_header_credentials(judge) for each in headers.values())
    return [JUDGE_CREDENTIAL, EMBEDDINGS_CREDENTIAL, *in_headers]


def _of_headers(holder: RequestOptions | ServiceSpec | None, stem: str, field: str) -> dict[str, Credential]:
    return {
        header.name: Credential(
            f"EVALPLANE_{stem}_{index}_CREDENTIAL",
            f"{field}.headers[{index}].credentialsRef",
            Credentials.parse(header.credentials_ref),
        )
        for index, header in enumerate((holder.headers if holder else None) or ())
        if header.credentials_ref
    }


def runner_credentials(plan: Plan, benchmark: str | None = None) -> list[Credential]:
    """A service's and the judge's, for one benchmark's runner or for all."""
    judged = benchmark in plan.verdict_scopes if benchmark else plan.verdict_scopes
    judge = plan.spec.judge if judged else None
    holders = (
        (JUDGE_CREDENTIAL, "spec.judge", judge),
        (EMBEDDINGS_CREDENTIAL, "spec.judge.embeddings", judge and judge.embeddings),
    )
    of_model = {} if plan.spec.stored_only else header_credentials(plan.model)
    return [
        *(each for headers in (of_model, *judge_header_credentials(judge)) for each in headers.values()),
        *(
            Credential(variable, f"{field}.credentialsRef", Credentials.parse(holder.credentials_ref))
            for variable, field, holder in holders
            if holder and holder.credentials_ref
        ),
    ]


def mount_point(inputs: Path, source: FileSource) -> Path | None:
    """Where the ConfigMap or volume of a data source appears, if it has one."""
    if source.config_map:
        return inputs / "configmap" / source.config_map.name
    return inputs / "pvc" / source.pvc.name if source.pvc else None
