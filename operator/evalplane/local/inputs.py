"""What a cluster would hand to a run's pods, found on a laptop: credentials, variables and ConfigMaps."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from evalplane.api.destination import Destination
from evalplane.api.errors import InputError, Reason
from evalplane.api.manifests import ManifestSet
from evalplane.api.model import Credentials
from evalplane.api.pod import EnvVar, PodSettings
from evalplane.api.redaction import register_secret
from evalplane.planning.environment import Credential, mount_point, runner_credentials
from evalplane.planning.plan import Plan


@dataclass(frozen=True, repr=False)
class LocalInputs:
    credential: str | None = None
    """The endpoint's key, or the hub token."""
    runner_env: Mapping[str, str] = field(default_factory=dict)
    server_env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[Path, bytes] = field(default_factory=dict)
    """The ConfigMaps' files, below the inputs folder."""


def gather(plan: Plan, given: ManifestSet) -> LocalInputs:
    reference, pods = plan.credentials_ref, plan.spec.pods
    credentials = Credentials.parse(reference) if reference else None
    credential, server_env = None, _variables(pods.server if pods and not plan.spec.stored_only else None, given)
    if credentials and credentials.kind == "env":
        credential = _from_environment(credentials.name, "credentialsRef")
    elif credentials and credentials.key:
        credential = _secret(credentials.name, credentials.key, given)
    elif credentials:
        # Without the Secret, S3 finds the machine's own AWS_ variables.
        keys = given.secrets.get(credentials.name, {})
        server_env |= {key: _secret(credentials.name, key, given) for key in keys}
    runner_env = _variables(pods.runner if pods else None, given)
    runner_env |= {each.variable: _credential(each, given) for each in runner_credentials(plan)}
    return LocalInputs(credential, runner_env, server_env, _files(plan, given))


def destination_credential(destination: Destination, given: ManifestSet) -> str | None:
    if destination.credentials_ref is None:
        return None
    field = f"the credentialsRef of {destination.label}"
    return _credential(Credential("", field, Credentials.parse(destination.credentials_ref)), given)


def _credential(credential: Credential, given: ManifestSet) -> str:
    source = credential.source
    if source.kind == "env":
        return _from_environment(source.name, credential.field)
    if source.key is None:
        raise InputError(f"{credential.field}: name the key in the Secret too, as secret:{source.name}/key.")
    return _secret(source.name, source.key, given)


def _from_environment(variable: str, what: str, otherwise: str = "") -> str:
    if not (value := os.environ.get(variable, "").strip()):
        raise InputError(f"{what}: set the environment variable {variable}{otherwise}.", Reason.SECRET_NOT_FOUND)
    register_secret(value)
    return value


def _secret(name: str, key: str, given: ManifestSet) -> str:
    if key not in given.secrets.get(name, {}):
        variable = re.sub(r"\W", "_", f"EVALPLANE_SECRET_{name}_{key}").upper()
        return _from_environment(variable, f"secret:{name}/{key}", ", or pass the Secret's manifest with -f")
    register_secret(value := given.secrets[name][key].decode(errors="replace").strip())
    return value


def _config(name: str, key: str, given: ManifestSet) -> bytes:
    if key not in given.config_maps.get(name, {}):
        message = f"configMap: pass a manifest of the ConfigMap {name!r}, with the key {key!r}, with -f."
        raise InputError(message, Reason.CONFIG_MAP_NOT_FOUND)
    return given.config_maps[name][key]


def _variables(settings: PodSettings | None, given: ManifestSet) -> dict[str, str]:
    return {variable.name: _value(variable, given) for variable in (settings and settings.env) or []}


def _value(variable: EnvVar, given: ManifestSet) -> str:
    if variable.value_from and (secret := variable.value_from.secret_key_ref):
        return _secret(secret.name, secret.key, given)
    if variable.value_from and (config := variable.value_from.config_map_key_ref):
        return _config(config.name, config.key, given).decode(errors="replace")
    return variable.value or ""


def _files(plan: Plan, given: ManifestSet) -> dict[Path, bytes]:
    files = {}
    sources = {f"spec.model.{'python' if plan.model.python else 'recorded'}": plan.model_file}
    sources |= {f"{each.origin}: data": each.spec.data for each in plan.benchmarks}
    for where, source in sources.items():
        if source and source.pvc:
            raise InputError(f"{where}.pvc: a laptop has no volumes. Give path instead, or add --cluster.")
        if source and (config := source.config_map) and (folder := mount_point(Path(), source)):
            files[folder / config.key] = _config(config.name, config.key, given)
    return files
