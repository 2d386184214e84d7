"""Scores by step in Weights & Biases, through its own library.

W&B drops a point whose step is lower than the last, and checkpoints end in any order. So the training step is logged as
a value, which the charts take as their x axis.
"""

import importlib.util
import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from evalplane.api.base import digest
from evalplane.api.errors import InputError
from evalplane.api.run import EvalRun
from evalplane.net.guard import check_url
from evalplane.results.exporters.contract import Exporter
from evalplane.results.exporters.curves import PREFIX, TrackerRun, tracked_values
from evalplane.results.reader import ResultsSource

STEP = f"{PREFIX}/step"
_SENT = f"{PREFIX}_sent"
"""Names the points that a W&B run already has: in its summary and, since that cannot always be read, in its folder."""
_ONLY_SCORES = {
    **dict.fromkeys(("x_disable_stats", "x_disable_meta", "x_disable_machine_info", "disable_git", "silent"), True),
    **dict.fromkeys(("x_save_requirements", "save_code", "symlink"), False),
    "console": "off",
}
"""Left alone, the library would also record this machine, its packages and the command's output."""
_TIME_LIMITS = {"init_timeout": 60, "finish_timeout": 120, "finish_timeout_raises": True}


class WandbExporter(Exporter):
    option_names = ("project", "entity", "runId", "url", "mode", "dir")

    def __init__(self, options: Mapping[str, str], credential: str | None = None) -> None:
        super().__init__(options, credential)
        if importlib.util.find_spec("wandb") is None:
            raise InputError('wandb needs its library. Install it with: pip install ".[wandb]"')
        if options.get("mode", "online") not in ("online", "offline"):
            raise InputError("the mode of wandb is online or offline.")
        if url := options.get("url"):
            check_url(url)
        self._trainers_run = options.get("runId") or os.environ.get("WANDB_RUN_ID")

    def export(self, runs: Sequence[EvalRun], source: ResultsSource | None) -> list[str]:
        groups: dict[TrackerRun | None, list[EvalRun]] = defaultdict(list)
        targets = [None if self._trainers_run else TrackerRun.of(run) for run in runs]
        for target, run in zip(targets, runs, strict=True):
            groups[target].append(run)
        places = {target: self._send(target, its) for target, its in groups.items()}
        return [places[target] for target in targets]

    def _send(self, own: TrackerRun | None, runs: Sequence[EvalRun]) -> str:
        """To evalplane's own W&B run, or without one to the trainer's."""
        import wandb

        points = [point for run in runs for point in _points(run, in_trainers_run=own is None)]
        if own is None and wandb.run and wandb.run.id == self._trainers_run:  # The trainer is this very process.
            _log(wandb.run, points, set())
            return _location(wandb.run)
        settings = self._settings(own, wandb.setup().settings)
        # Only a run that has no other writer is read back when it is resumed.
        notes = Path(settings["root_dir"]).glob(f"wandb/*run-*-{settings['run_id']}*/{_SENT}.json")
        earlier = [json.loads(path.read_bytes()) for path in sorted(notes) if settings["mode"] != "online"]
        sent = {key for note in earlier for key in note["points"]}
        if sent.issuperset(key for key, _ in points):
            return str(earlier[-1]["location"])
        with wandb.init(settings=settings, reinit="create_new") as tracked:
            folder = Path(tracked.dir).parent
            note = {"points": _log(tracked, points, sent), "location": _location(tracked)}
        (folder / f"{_SENT}.json").write_text(json.dumps(note))
        return str(note["location"])

    def _settings(self, own: TrackerRun | None, ambient: Any) -> dict[str, Any]:
        options = self.options
        mode = options.get("mode") or {"dryrun": "offline"}.get(ambient.mode, ambient.mode)
        if mode == "disabled":
            raise InputError("W&B is disabled here. Unset WANDB_MODE, or give the option mode.")
        entity, _, project = options.get("project", "").rpartition("/")
        settings = {
            "entity": options.get("entity") or entity,
            "project": project or ambient.project or PREFIX,
            "base_url": options.get("url"),
            "api_key": self.credential,
            "root_dir": options.get("dir") or ambient.root_dir,
            "mode": "offline" if mode == "offline" else "online" if own else "shared",
        }
        if own:
            settings |= {"run_id": own.key, "run_name": own.name, "resume": "allow"}
        else:
            settings |= {"run_id": self._trainers_run, "resume": "must", "x_primary": False}
            settings |= {"x_update_finish_state": False, "x_label": PREFIX}
        return (
            {name: value for name, value in settings.items() if value not in (None, "")} | _ONLY_SCORES | _TIME_LIMITS
        )


def _points(run: EvalRun, *, in_trainers_run: bool) -> list[tuple[str, dict[str, float]]]:
    """A row of history for each benchmark, with a key that stays when a failed run is resumed and gains others."""
    rows: dict[str, dict[str, float]] = defaultdict(lambda: {STEP: run.spec.model.step or 0})
    for name, value in tracked_values(run, in_trainers_run=in_trainers_run).items():
        rows[name.rpartition("/")[0]][name] = value
    return [(digest([run.metadata.uid, row], 12), row) for row in rows.values()]


def _location(tracked: Any) -> str:
    return str(Path(tracked.dir).parent if tracked.offline else tracked.url)


def _log(tracked: Any, points: Sequence[tuple[str, dict[str, float]]], sent: set[str]) -> list[str]:
    """Returns the keys of all the points that the W&B run has by now."""
    sent = sent | set(tracked.summary.get(_SENT, "").split())
    tracked.define_metric(STEP, hidden=True)
    tracked.define_metric(f"{PREFIX}/*", step_metric=STEP)
    for key, row in points:
        if key not in sent:
            tracked.log(row)
            sent.add(key)
    tracked.summary[_SENT] = " ".join(sorted(sent))
    return sorted(sent)
