"""`evalplane bench`: packs and the catalogue."""

import getpass
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalplane.api.benchmark_collections import COLLECTIONS
from evalplane.api.errors import InputError, Reason, suggest
from evalplane.cli import options
from evalplane.sdk.backend import open_backend
from evalplane.views.console import OutputFormat, err, out, plain, print_data, print_result, table

if TYPE_CHECKING:
    from evalplane.api.benchmark import Benchmark
    from evalplane.planning.plan import CatalogEntry

app = typer.Typer(no_args_is_help=True, help="Make, check, list and publish benchmarks.")


@app.command()
def new(
    name: Annotated[str, typer.Argument(help="The pack's name, or the path of its folder.")],
    runner: Annotated[
        str, typer.Option(help="lm-eval, evalscope, inspect, rtl, judge, safety, external, or one that you installed.")
    ] = "lm-eval",
    folder: Annotated[Path | None, typer.Option("--dir", help="The folder to make the pack's folder in.")] = None,
) -> None:
    """Start a pack that works as it is."""
    from evalplane.authoring.new import new_pack

    place = (folder or Path()) / name
    new_pack(place.name, runner, place)
    print(place)


@app.command()
def ls(
    lang: options.Lang = None,
    output: options.Output = OutputFormat.TABLE,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[WORD]...", help="Search for these, also in each harness's tasks.")
    ] = None,
) -> None:
    """List the benchmarks that a run can name."""
    catalogue = open_backend(store, cluster, namespace).catalogue()
    catalogue = _matching(words, catalogue) if words else catalogue
    specs = {name: found.spec.translated(lang) for name, found in sorted(catalogue.items())}
    if output != OutputFormat.TABLE:
        rows = [{"name": name, "origin": catalogue[name].origin} | spec.document() for name, spec in specs.items()]
        print_data([{k: v for k, v in row.items() if k not in ("files", "binaryFiles")} for row in rows], output)
        return
    listing = table("Name", "Title", "Category", "Runner", "From")
    for name, spec in sorted(specs.items(), key=lambda item: (":" in item[0], item[1].category)):
        listing.add_row(name, spec.title, spec.category, spec.runner, catalogue[name].origin)
    out.print(listing if specs else "Nothing matches. Try fewer or shorter words.")
    if not words:
        out.print(*(plain(f"{name}: {', '.join(members)}") for name, members in COLLECTIONS.items()), sep="\n")


def _matching(words: list[str], catalogue: "dict[str, CatalogEntry]") -> "dict[str, CatalogEntry]":
    """The benchmarks and tasks that have every word. `lm-eval:` alone lists all of that harness's."""
    from evalplane.api.tasks import is_task, task_spec
    from evalplane.planning.plan import CatalogEntry
    from evalplane.runners import task_names

    wanted = list(map(task_names.plain, words))

    def has_all(*texts: str | None) -> bool:
        spelt = " ".join(map(task_names.plain, filter(None, texts)))
        return all(word in spelt for word in wanted)

    found = {
        name: entry
        for name, entry in catalogue.items()
        if has_all(name, entry.spec.title, entry.spec.category, *entry.spec.keywords or ())
    }
    tasks = filter(is_task, filter(has_all, task_names.task_names()))
    return found | {name: CatalogEntry(task_spec(name), "harness") for name in tasks}


@app.command()
def show(
    name: Annotated[str, typer.Argument(help="A benchmark's name, or a pack's folder.")],
    lang: options.Lang = None,
    output: options.Output = OutputFormat.TABLE,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
) -> None:
    """Show a benchmark's settings and metrics."""
    from evalplane.api.base import ObjectMeta, resource_name
    from evalplane.api.benchmark import Benchmark
    from evalplane.api.packs import is_pack, load_pack
    from evalplane.api.tasks import benchmark_name, is_task, task_spec
    from evalplane.runners.task_names import suggest_tasks

    if is_pack(Path(name)):
        pack = load_pack(Path(name))
        name, spec, origin = pack.metadata.name, pack.spec, name
    elif is_task(name):
        name, spec, origin = benchmark_name(name), task_spec(name), name
    else:
        catalogue, name = open_backend(store, cluster, namespace).catalogue(), resource_name(name)
        if name not in catalogue:
            offer = suggest(name, catalogue, 16) + suggest_tasks(name)
            raise InputError(f"There is no benchmark {name!r}.{offer}", Reason.BENCHMARK_NOT_FOUND)
        spec, origin = catalogue[name].spec, catalogue[name].origin
    benchmark = Benchmark(metadata=ObjectMeta(name=name), spec=spec.translated(lang))
    print_result(benchmark, lambda each: _show(each, origin), output)


@app.command()
def lint(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PACK]...", help="Packs, manifests and gate files, or their folders."),
    ] = None,
    load: Annotated[bool, typer.Option(help="Have the runner read the pack, to check suites, data and keys.")] = True,
    data_dir: Annotated[Path | None, typer.Option(envvar="EVALPLANE_DATA_DIR", help="A data mirror.")] = None,
    output: options.Output = OutputFormat.TABLE,
    against: Annotated[
        str | None, typer.Option(metavar="GIT_REF", help="Check what has changed since a commit, by each changePolicy.")
    ] = None,
) -> None:
    """Check packs without a model. The exit status is 2 if one has an error."""
    from evalplane.authoring.review import review

    findings = review(paths or [Path()], load=load, data_dir=data_dir, against=against)
    for finding in findings:
        err.print(
            plain(f"{finding.level}:", "bold red" if finding.level == "error" else "yellow"), plain(finding.message)
        )
    if output != OutputFormat.TABLE:
        print_data([finding.document() for finding in findings], output)
    if any(finding.level == "error" for finding in findings):
        raise typer.Exit(InputError.exit_status)
    err.print("No errors.")


@app.command()
def publish(
    pack: Annotated[Path, typer.Argument(help="The pack's folder.")],
    owner: Annotated[
        str | None,
        typer.Option(help="The first part of its name. By default your user name, on the cluster or else here."),
    ] = None,
    manifest: Annotated[
        str | None, typer.Option(metavar="FILE", help="Only write a manifest for Git, to a file or - for the screen.")
    ] = None,
    output: options.Output = OutputFormat.TABLE,
    store: options.Store = None,
    cluster: options.Cluster = False,
    namespace: options.Namespace = None,
) -> None:
    """Add a pack to the catalogue, here or on a cluster, as OWNER.NAME."""
    from evalplane.api.base import ObjectMeta
    from evalplane.api.documents import validate
    from evalplane.api.manifests import ManifestSet
    from evalplane.authoring import lint as checks

    if errors := [each.message for each in checks.lint(pack, load=False, data_dir=None) if each.level == "error"]:
        raise InputError("\n".join(errors))
    given = ManifestSet()
    benchmark, _ = given.benchmarks[given.add_pack(pack)]
    if owner is None and cluster and not manifest:
        owner = _owner_on_cluster(benchmark.metadata.name, namespace)
    name = _published_name(_login_name() if owner is None else owner, benchmark.metadata.name)
    metadata = validate(ObjectMeta, {"name": name, "namespace": namespace}, "--owner")
    benchmark = benchmark.model_copy(update={"metadata": metadata})
    if manifest:
        _write_manifest(benchmark, manifest)
    else:
        open_backend(store, cluster, namespace).publish(benchmark)
    if manifest != "-" and output == OutputFormat.TABLE:
        print(name)
    elif manifest != "-":
        print_data(benchmark.as_written(), output)


@app.command()
def schema() -> None:
    """Print the JSON Schema of benchmark.yaml, for editors."""
    from evalplane.api.packs import editor_schema

    print_data(editor_schema(), OutputFormat.JSON)


def _published_name(owner: str, pack: str) -> str:
    from evalplane.api.base import resource_name

    prefix = resource_name(owner)
    return f"{prefix}.{pack.removeprefix(f'{prefix}.')}"


def _owner_on_cluster(pack: str, namespace: str | None) -> str:
    """The cluster's user. But 0.2.0 took the local login, and runs that name such a pack must get its updates."""
    from evalplane.api.base import resource_name
    from evalplane.sdk.cluster.backend import ClusterBackend

    backend, login = ClusterBackend(namespace), ""
    with suppress(InputError):
        login = _login_name()
    try:
        # As in oidc:ada@example.com, https://login.example.com#ada and system:serviceaccount:team:ada.
        user = resource_name(re.split("[:#/]", backend.user_name())[-1].partition("@")[0])
    except InputError as error:
        if error.reason != Reason.NOT_ALLOWED:
            raise
        user = ""
    if login and backend.has_benchmark(earlier := _published_name(login, pack)):
        if user and earlier != _published_name(user, pack):
            err.print(
                plain(f"{earlier} is there already, so it keeps its name. For a copy in yours, add --owner {user}.")
            )
        return login
    if not user:
        raise InputError("--owner: give one, since the cluster gives no name for you that could start a pack's.")
    return user


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # As in a container that runs under a made-up user id.
        raise InputError("--owner: give one, since this user has no login name.") from None


def _write_manifest(benchmark: "Benchmark", file: str) -> None:
    from evalplane.api.documents import dump_yaml

    data, document = benchmark.spec.data, benchmark.as_written()
    if data and Path(data.path or "").is_absolute():
        raise InputError(f"data.path: a cluster cannot see {data.path}. Put it in the pack, or use url or pvc.")
    if file == "-":
        print(dump_yaml(document), end="")
        return
    try:
        Path(file).write_text(dump_yaml(document), encoding="utf-8")
    except OSError as error:
        raise InputError(f"{file}: cannot write it: {error.strerror}.") from None


def _show(benchmark: "Benchmark", origin: str) -> None:
    from evalplane.api.directions import stated_direction
    from evalplane.results.formatting import card_lines
    from evalplane.scoring.lifecycle import settled_metrics

    name, spec = benchmark.metadata.name, benchmark.spec
    out.print(plain(spec.title or name, "bold"), plain(f"({name}, from {origin})"))
    out.print(plain(f"{spec.summary.strip()}\n" if spec.summary else ""))
    settings = spec.document() | {"files": [*(spec.files or {}), *(spec.binary_files or {})]}
    for field, value in settings.items():
        if field not in ("title", "summary", "metrics", "i18n", "binaryFiles") and value not in ([], False):
            out.print(plain(f"{field}:", "bold"), plain(", ".join(value) if isinstance(value, list) else value))
    if spec.metrics:
        metrics = table("Metric", "Label", "Key", "Better")
        for metric in settled_metrics(spec):
            title = metric.public_name + " (primary)" * (metric.key == spec.primary.key)
            metrics.add_row(title, metric.label, metric.key, stated_direction(metric) or "as the runner says")
        out.print()
        out.print(metrics)
    for metric in (metric for metric in spec.metrics if metric.card):
        out.print(plain(f"\n{metric.public_name}", "bold"))
        out.print(*(plain(f"  {line}") for line in card_lines(metric)), sep="\n")
