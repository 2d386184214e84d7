"""A new pack that works as it is."""

import json
from importlib.util import find_spec
from pathlib import Path

from evalplane.api.base import resource_name
from evalplane.api.errors import InputError
from evalplane.api.packs import SCHEMA, editor_schema
from evalplane.planning.plan import EXTERNAL
from evalplane.runners.registry import find_runner

_SCHEMA_FILE = ".benchmark.schema.json"
_BARE = "name: __NAME__\nrunner: {runner}\nsuites: [__NAME__]\n"
_SCORES = "\nmetrics:\n  - {key: pass_rate, label: Pass rate, ratio: true, primary: true}\n"


def new_pack(name: str, runner: str, folder: Path) -> None:
    if not resource_name(name):
        raise InputError("The pack's name needs letters or digits.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: it is in use. Choose another name, or --dir.")
    files = {"plugin.yaml": "kind: benchmark\n", "README.md": "# __NAME__\n\nSay here what it measures, and how.\n"}
    files |= _template(runner)
    files["benchmark.yaml"] = (
        f"# yaml-language-server: $schema={_SCHEMA_FILE}\nschema: {SCHEMA}\n{files['benchmark.yaml']}"
    )
    files = {
        file: text.replace("__NAME__", json.dumps(resource_name(name)) if ".yaml" in file else name)
        for file, text in files.items()
    }
    files[_SCHEMA_FILE] = json.dumps(editor_schema(), indent=2) + "\n"
    try:
        for file, text in files.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{folder}: cannot write there: {error.strerror}.") from None


def _template(runner: str) -> dict[str, str]:
    """The folder `template` in the runner's package, found without importing its harness."""
    bare = {"benchmark.yaml": _BARE.format(runner=runner)}
    if runner == EXTERNAL:
        return {"benchmark.yaml": bare["benchmark.yaml"] + _SCORES}
    module = find_spec(find_runner(runner).module)
    folders = [Path(place, "template") for place in (module and module.submodule_search_locations) or ()]
    return bare | {
        path.relative_to(folder).as_posix(): path.read_text(encoding="utf-8")
        for folder in folders
        for path in folder.rglob("*")
        if path.is_file() and path.suffix != ".pyc"
    }
