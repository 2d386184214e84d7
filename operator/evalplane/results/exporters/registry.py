"""Finding an exporter by its type."""

from importlib.metadata import EntryPoint, entry_points

from evalplane.api.destination import Destination
from evalplane.api.errors import InputError, suggest
from evalplane.results.exporters.contract import Exporter

GROUP = "evalplane.exporters"
_BUILT_IN = {
    "every-eval-ever": "every_eval_ever:EveryEvalEverExporter",
    "hf-eval-results": "hf_eval_results:HubResultsExporter",
    "junit": "junit:JunitExporter",
    "markdown": "markdown:MarkdownExporter",
    "mlflow": "mlflow:MlflowExporter",
    "run-file": "run_file:RunFileExporter",
    "wandb": "wandb:WandbExporter",
}


def installed_exporters() -> dict[str, EntryPoint]:
    own = {name: EntryPoint(name, f"{__package__}.{place}", GROUP) for name, place in _BUILT_IN.items()}
    return {each.name: each for each in entry_points(group=GROUP)} | own


def find_exporter(name: str) -> type[Exporter]:
    if name not in (known := installed_exporters()):
        raise InputError(f"there is no exporter {name!r}.{suggest(name, known, 16)}")
    try:
        found = known[name].load()
    except ImportError as error:
        raise InputError(f"the exporter {name} cannot be loaded: {error}. Install what it needs.") from error
    if not (isinstance(found, type) and issubclass(found, Exporter)):
        raise InputError(f"the entry point {name} of {GROUP} must name a subclass of Exporter.")
    return found


def checked_exporter(destination: Destination, *, on_cluster: bool = False) -> type[Exporter]:
    """The destination's exporter, if it has such options and can work in that place."""
    kind = find_exporter(destination.type)
    if unknown := next((name for name in destination.options or () if name not in kind.option_names), None):
        raise InputError(f"{destination.type} has no option {unknown!r}.{suggest(unknown, kind.option_names, 16)}")
    if on_cluster and kind.writes_files:
        fix = f"Once the run has ended, use `evalplane export RUN --cluster --log-to {destination.type}`."
        raise InputError(f"{destination.type} writes files, which would go with the pod. {fix}")
    return kind
