"""Signing a run's verdict for the weights that it scored, and checking weights against such a signature."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

from evalplane.api.base import digest
from evalplane.api.documents import read_bytes
from evalplane.api.errors import InputError
from evalplane.api.model import ModelSpec, WeightsSource
from evalplane.results.attestation import envelope
from evalplane.results.attestation.envelope import NotVerified
from evalplane.results.attestation.repository import AttestationRepository
from evalplane.results.attestation.statement import Digest, GateOutcome, Statement, Subject
from evalplane.results.reader import ResultsReader
from evalplane.sdk.backend import Backend
from evalplane.sdk.laptop import LocalBackend
from evalplane.serving import launch
from evalplane.serving.identity import ADAPTER, SOURCE
from evalplane.serving.weights import folder, matches

_WEIGHTS = (".safetensors", ".bin", ".pt")
_NEVER_LOADED = ("optimizer.bin", "optimizer.pt", "scheduler.pt", "training_args.bin")


def statement_of(backend: Backend, name: str, allowed: Collection[str]) -> Statement:
    """Raises InputError unless the run passed with no gaps but those allowed, and it is known which files it scored."""
    run = ResultsReader(backend).run(name)
    if (plan := backend.frozen_plan(run)) is None:
        raise InputError(f"{name} has not begun, or is no longer in the store.")
    outcome = GateOutcome.of(run, plan)
    identity = run.status.provenance.model if run.status.provenance else None
    if not plan.model.source:
        raise InputError(f"{name} did not serve weights itself, so there is no digest to sign. Give it model.source.")
    if objection := outcome.objection(allowed):
        raise InputError(objection)
    # A baseline's file brings a run into the store with whatever status it claims, but no identity is stored for it.
    if not identity or (isinstance(backend, LocalBackend) and not backend.store.identity(plan.key)):
        raise InputError(f"{name} came from a file, and was not scored here. Sign it where it ran.")
    subject = _scored_digest(plan.model, plan.model.source, identity.weights, SOURCE)
    if plan.model.adapter:
        subject, outcome.base = _scored_digest(plan.model, plan.model.adapter, identity.adapter, ADAPTER), subject
    return Statement(subject=(Subject(name=run.status.model or name, digest=subject),), predicate=outcome)


def _scored_digest(model: ModelSpec, text: str, version: str | None, field: str) -> Digest:
    source = WeightsSource.parse(text)
    if source.scheme == "folder":
        hashes = folder.file_hashes(Path(source.root), field, afresh=True)
        if digest(hashes) != version:
            raise InputError(f"{field}: {source.root} has changed since the run scored it. Start a new run.")
    elif source.scheme == "hf" and version:
        from evalplane.serving.weights.hub import HubRepository  # slow to import

        # The hub and the token are the signer's own: a run must not say where that token is sent.
        hub = HubRepository(source.root, field, None, os.environ, token_from="HF_TOKEN")
        only = launch.files_named(model, "MODEL_PATH" if field == SOURCE else "ADAPTER_PATH")
        cached = folder.file_hashes(hub.fetch_checked(version, only), field, afresh=True)
        hashes = {name: each for name, each in cached.items() if only is None or matches(name, only)}
    elif checked := folder.stated_dir_hash(version):  # Each server's pod held the files to it.
        return Digest(dir_hash=checked)
    else:
        revision = "revision" if field == SOURCE else "adapterRevision"
        fix = f"Run it again with spec.model.{revision} set to what `evalplane digest` prints."
        raise InputError(f"{field}: the run did not check which files {text} held. {fix}")
    return Digest(dir_hash=folder.dir_hash(hashes))


def verify_weights(
    weights: Path,
    keys: Sequence[Path],
    attestation: Path | AttestationRepository,
    base: Path | None,
    allowed: Collection[str],
) -> Statement:
    """Raises NotVerified unless a key signed that exactly these files passed, with no gaps but those allowed."""
    trusted = [envelope.read_public_key(key) for key in keys]
    found = _served_digest(weights, "WEIGHTS")
    if isinstance(attestation, Path):
        statement = envelope.opened(read_bytes(attestation, envelope.MAX_BYTES), trusted, str(attestation))
    elif raw := attestation.pull(found):
        statement = envelope.opened(raw, trusted, attestation.reference(found))
    else:
        raise NotVerified(f"{weights} has changed, or was never signed: there is no {attestation.reference(found)}.")

    outcome = statement.predicate
    _check_same(weights, found, statement.subject[0].digest, outcome)
    if objection := outcome.objection(allowed):
        raise NotVerified(objection)
    if outcome.base and base:
        _check_same(base, _served_digest(base, "--base"), outcome.base, outcome)
    elif outcome.base:
        raise NotVerified(f"{outcome.run.name} scored {weights} as an adapter. Give its base with --base.")
    elif base:
        raise NotVerified(f"--base: {outcome.run.name} scored {weights} with no base.")
    return statement


def _served_digest(path: Path, field: str) -> str:
    hashes = folder.file_hashes(path, field, afresh=True)
    # The digest leaves out a trainer's files, but vLLM passes over only a few of their names.
    weights = (file for file in path.glob("[!.]*") if file.suffix in _WEIGHTS and file.name not in _NEVER_LOADED)
    if extra := next((file for file in weights if file.name not in hashes), None):
        raise NotVerified(f"{extra} is not covered by the digest, and a server might load it. Remove it.")
    return folder.dir_hash(hashes)


def _check_same(path: Path, found: str, signed: Digest, outcome: GateOutcome) -> None:
    if found != signed.dir_hash:
        problem = f"{path} is not what {outcome.run.name} scored: a file was changed, added or removed."
        raise NotVerified(f"{problem} Its digest is {found}, and the signed one is {signed.dir_hash}.")
