"""Weights on the Hugging Face hub, or on a mirror of it."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from huggingface_hub import HfApi, errors, hf_hub_url

from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.redaction import redact
from evalplane.serving.weights import LEFTOVERS

log = logging.getLogger(__name__)

_TIMEOUT = 20


class HubRepository:
    def __init__(
        self,
        name: str,
        field: str,
        token: str | None,
        env: Mapping[str, str],
        token_from: str = "spec.model.credentialsRef",
    ) -> None:
        self._name = name
        self._field = field
        self._token_from = token_from
        self._token = (token or "").strip() or None  # a Secret made from a file often ends in a newline
        self._api = HfApi(endpoint=env.get("HF_ENDPOINT", "").rstrip("/") or None, token=self._token)

    def commit(self, revision: str | None) -> str:
        """The commit that a revision names. If the hub is away, the one that it named when last asked."""
        try:
            self._check_access(revision)
            return self._api.resolve_revision(self._name, revision=revision).resolved
        except Exception as error:  # the client lets through the errors of whichever HTTP library it is built on
            fault = self._fault(error, revision)
            if isinstance(fault, InputError):
                raise fault from error
        try:
            commit = self._api.resolve_revision(self._name, revision=revision, local_files_only=True).resolved
        except errors.RevisionResolutionError as error:
            raise fault from error
        log.warning("The hub is out of reach, so %s is taken to be at commit %s.", self._name, commit)
        return commit

    def fetch(self, commit: str, only: Sequence[str] | None) -> Path:
        """The commit's folder in the hub cache, with the files that match `only`, or with all."""
        try:
            return Path(
                self._api.snapshot_download(
                    self._name, revision=commit, allow_patterns=list(only or ["*"]), ignore_patterns=list(LEFTOVERS)
                )
            )
        except Exception as error:
            raise self._fault(error, commit) from error

    def fetch_checked(self, commit: str, only: Sequence[str] | None) -> Path:
        """As `fetch`, which takes what is in the cache on trust. This holds it to the hub's checksums."""
        snapshot = self.fetch(commit, only)
        try:
            found = self._api.verify_repo_checksums(self._name, revision=commit, local_dir=snapshot)
        except Exception as error:
            raise self._fault(error, commit) from error
        if odd := [*(each["path"] for each in found.mismatches), *found.extra_paths]:
            problem = f"{self._field}: {snapshot / odd[0]} is not as the hub has it."
            fix = f"Remove it with `hf cache rm model/{self._name}`. If it was served, run again with cache: false."
            raise InputError(f"{problem} {fix}")
        return snapshot

    def _check_access(self, revision: str | None) -> None:
        info = self._api.model_info(self._name, revision=revision, timeout=_TIMEOUT)
        # A gated repository describes itself to anyone, and shows its card and licence. The rest tells who may use it.
        files = (file.rfilename for file in info.siblings or [])
        guarded = next((name for name in files if re.search(r"\.(json|safetensors|gguf|bin)$", name)), None)
        if info.gated and guarded:
            url = hf_hub_url(self._name, guarded, revision=info.sha, endpoint=self._api.endpoint)
            self._api.get_hf_file_metadata(url=url, timeout=_TIMEOUT)

    def _fault(self, error: Exception, revision: str | None) -> Fault:
        name, field, hub = self._name, self._field, redact(self._api.endpoint)
        fix = "Check that the token may read it" if self._token else f"Give a token in {self._token_from}"
        status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
        if isinstance(error, errors.HFValidationError):
            return InputError(f"{field}: {name!r} is not a hub name such as org/name.")
        if isinstance(error, errors.GatedRepoError):
            return InputError(f"{field}: {name} is gated. {fix}, and accept its terms on {hub}.", Reason.UNAUTHORIZED)
        if isinstance(error, errors.RevisionNotFoundError):
            return InputError(f"{field}: {name} has no branch, tag or commit {revision!r}.", Reason.MODEL_NOT_FOUND)
        if isinstance(error, errors.RepositoryNotFoundError) or status == 404:
            wanted = f"{name}@{revision}" if revision else name  # a mirror may not say which of the two it lacks
            return InputError(f"{field}: {hub} has no model {wanted}. Is it private? {fix}.", Reason.MODEL_NOT_FOUND)
        if status in (401, 403):
            return InputError(f"{field}: {hub} refused access to {name} ({status}). {fix}.", Reason.UNAUTHORIZED)
        cause = redact(str(error).strip().partition("\n")[0], [self._token]) or type(error).__name__
        return Fault(
            Reason.MODEL_LOAD_FAILED,
            f"{field}: cannot get {name} from {hub}: {cause.rstrip('.')}. Check the network, or set HF_ENDPOINT "
            "to a mirror.",
        )
