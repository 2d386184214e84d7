"""`evalplane digest`, `evalplane sign` and `evalplane verify`."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalplane.api.errors import InputError
from evalplane.cli import options
from evalplane.results.attestation.gaps import GapKind
from evalplane.sdk.backend import open_backend
from evalplane.views.console import OutputFormat, out, plain, print_result

if TYPE_CHECKING:
    from evalplane.results.attestation.statement import Statement

Weights = Annotated[Path, typer.Argument(metavar="WEIGHTS", help="A model's or an adapter's folder, or one file.")]
Allow = Annotated[
    list[GapKind] | None,
    typer.Option("--allow", metavar="GAP", help=f"Accept a run that has this gap: {', '.join(GapKind)}."),
]


def digest(weights: Weights) -> None:
    """Print a digest of some weights. As a run's revision, it is checked before they are served."""
    from evalplane.serving.weights import folder

    print(folder.DIR_HASH + folder.dir_hash(folder.file_hashes(weights, "WEIGHTS")))


def sign(
    name: Annotated[str, typer.Argument(metavar="RUN", help="A run that passed its gate.")],
    key: Annotated[Path, typer.Option("--key", help="A private key in PEM: Ed25519, ECDSA or RSA.")],
    file: Annotated[Path | None, typer.Option("--file", dir_okay=False, help="Write the attestation here.")] = None,
    push: Annotated[
        str | None, typer.Option("--push", metavar="REPOSITORY", help="Push it to this OCI repository.")
    ] = None,
    allow: Allow = None,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
) -> None:
    """Sign that a run's weights passed its gate, as an in-toto statement."""
    _need_the_extra()
    from evalplane.results.attestation import envelope
    from evalplane.results.attestation.repository import AttestationRepository
    from evalplane.results.exporters.files import write_file
    from evalplane.sdk.attest import statement_of

    if not (file or push):
        raise InputError("Say where the attestation goes, with --file or --push.")
    signer, repository = envelope.read_private_key(key), AttestationRepository(push, "--push") if push else None
    statement = statement_of(open_backend(store, cluster, namespace), name, allow or ())
    signed, dir_hash = envelope.signed(statement, signer), statement.subject[0].digest.dir_hash
    if file:
        write_file(file, signed)
        print(file)
    if repository:
        repository.push(dir_hash, signed)
        print(repository.reference(dir_hash))


def verify(
    weights: Weights,
    keys: Annotated[list[Path], typer.Option("--key", help="A public key in PEM. Repeat it to trust any of several.")],
    file: Annotated[Path | None, typer.Option("--file", help="The attestation. Nothing is then fetched.")] = None,
    pull: Annotated[
        str | None, typer.Option("--pull", metavar="REPOSITORY", help="Find it in this OCI repository.")
    ] = None,
    base: Annotated[Path | None, typer.Option("--base", help="For an adapter, the weights under it.")] = None,
    allow: Allow = None,
    output: options.Output = OutputFormat.TABLE,
) -> None:
    """Check that exactly these weights passed a gate, by the word of a key that you trust.

    Exit status: 1 if they did not, or if the run has a gap that is not allowed.
    """
    _need_the_extra()
    from evalplane.results.attestation.repository import AttestationRepository
    from evalplane.sdk.attest import verify_weights

    if bool(file) == bool(pull):
        raise InputError("Name the attestation with one of --file and --pull.")
    statement = verify_weights(weights, keys, file or AttestationRepository(pull or "", "--pull"), base, allow or ())
    print_result(statement, partial(_show_passed, weights), output)


def _show_passed(weights: Path, statement: "Statement") -> None:
    outcome = statement.predicate
    out.print(plain(f"{weights} passed the gate of {outcome.run.name}.", "bold"))
    for rule in outcome.rules:
        out.print(plain(f"  {rule.message}"))
    for gap in outcome.gaps:
        out.print(plain(f"  Allowed: {gap.message}"))


def _need_the_extra() -> None:
    if not all(map(find_spec, ("cryptography", "oras", "securesystemslib"))):
        raise InputError("Signatures need an extra: pip install 'evalplane[sign]'.")
