"""One benchmark, from its Inspect tasks to its scores."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import ExitStack, chdir
from fnmatch import fnmatchcase
from importlib.metadata import version
from itertools import takewhile
from statistics import fmean
from typing import Any

from inspect_ai import eval_async
from inspect_ai.dataset import MemoryDataset
from inspect_ai.model import GenerateConfig
from inspect_ai.model._model import init_active_model

from evalplane.api.answers import Reply, Unanswered
from evalplane.api.base import digest
from evalplane.api.errors import Fault, InputError, Reason, suggest
from evalplane.api.samples import Sample
from evalplane.runners.contract import Description, Model, Score, Workspace
from evalplane.runners.inspect import internals
from evalplane.runners.inspect.aggregation import Aggregator
from evalplane.runners.inspect.commands import SANDBOX, ConfinedEnvironment
from evalplane.runners.inspect.models import DEFAULTS, route_models
from evalplane.runners.inspect.options import Options
from evalplane.runners.inspect.tasks import EVALS, LoadedTask, load_tasks
from evalplane.runners.inspect.transcripts import RUNNING, RunningTasks, Transcript
from evalplane.runners.sandbox import Sandbox
from evalplane.runners.subset import in_random_order, take_sample

SAMPLES_AT_ONCE = 256
"""For each task. Inspect holds a sample's whole state in memory while it runs."""


class InspectEvaluation:
    def __init__(self, workspace: Workspace, options: Options) -> None:
        spec, generation = workspace.spec, workspace.generation
        self._workspace, self._options = workspace, options
        internals.isolate(workspace.scratch, workspace.data_dir)
        internals.replace_local_sandbox(ConfinedEnvironment)
        self._model = route_models(workspace, options)
        init_active_model(self._model, GenerateConfig())
        loaded = [task for suite in spec.suites for task in load_tasks(suite, options, workspace)]
        for name in (name for name, count in Counter(each.name for each in loaded).items() if count > 1):
            raise InputError(f"suites: two tasks are named {name}.")
        chosen = _chosen(loaded, options.sample_ids)
        first = [problem for problems in chosen.values() for problem in problems[: spec.limit]]
        taken = in_random_order(take_sample(first, spec.sample, str), generation.seed or 0)
        available = sum(map(len, chosen.values()))
        self._repeats = generation.repeats or _epochs(loaded)
        self._several = len(loaded) > 1
        self._tasks = {each.name: each for each in loaded if not each.problems.keys().isdisjoint(taken)}
        for each in self._tasks.values():
            self._prepare(each.task, [each.problems[problem] for problem in taken if problem in each.problems])
        self._sandbox = _sandbox_for(self._tasks.values(), workspace)
        self._tallies = {name: Aggregator(each.task) for name, each in self._tasks.items()}
        keys = {name: tally.keys for name, tally in self._tallies.items()}
        named = None if None in keys.values() else self._named({name: its or [] for name, its in keys.items()})
        total = len(taken) * self._repeats
        settings = generation.model_dump(mode="json", exclude_none=True, exclude={"repeats", "chat"})
        self.description = Description(
            harness=f"inspect {version('inspect-ai')}",
            definition={
                "tasks": {each.name: [each.task.version, each.fingerprint] for each in loaded},
                "evals": version(EVALS),
                "files": digest([spec.files, spec.binary_files]),
                "arguments": [repr(sorted(options.task_args.items())), sorted(options.sample_ids)],
                "limits": [options.limits, options.max_steps, options.without_container],
                "roles": [options.model_roles, workspace.judge and workspace.judge.definition],
                "generation": [DEFAULTS.max_tokens, DEFAULTS.temperature, settings],
            },
            total=total,
            metric_keys=named,
            accuracy_keys=list(takewhile(lambda key: key.endswith("accuracy"), named or ())),
            mean_keys=self._named({name: tally.mean_keys for name, tally in self._tallies.items()}),
            seeds={"data": internals.SHUFFLE_SEED, "generation": generation.seed or 0},
            limit=spec.limit if len(first) < available else None,
            sample=spec.sample and len(taken),
            available=available,
            repeats=self._repeats,
            streams=True,
            problems=taken,
            judge_calls=total if workspace.judge else None,  # Only running a task shows how many it makes.
        )

    async def samples(self, model: Model) -> AsyncIterator[Sample]:
        running = RunningTasks(model, {each.task.name: name for name, each in self._tasks.items()})
        RUNNING.set(running)
        with chdir(self._workspace.files), ExitStack() as cleanup:
            if self._sandbox:
                SANDBOX.set(cleanup.enter_context(self._sandbox))
            async with model.hold():
                evaluating = asyncio.create_task(self._evaluate())
                evaluating.add_done_callback(lambda _: running.ended.put_nowait(None))
                try:
                    while ended := await running.ended.get():
                        if isinstance(ended, Fault):
                            raise ended
                        yield self._sample(ended)
                finally:
                    evaluating.cancel()
                    await asyncio.wait([evaluating])
        for failed in (log for log in evaluating.result() if log.error):
            raise Fault(Reason.HARNESS_FAILED, f"Inspect could not run {failed.eval.task}: {failed.error.message}")

    def scores(self) -> Mapping[str, Score]:
        own = {name: tally.scores() for name, tally in self._tallies.items()}
        if not self._several:
            return next(iter(own.values()))
        scores = {}
        for key in self._named({name: tally.mean_keys for name, tally in self._tallies.items()}):
            if parts := [(its[key], self._tallies[name].size) for name, its in own.items() if key in its]:
                value = fmean([score.value for score, _ in parts], [size for _, size in parts])
                scores[key] = Score(value, higher_is_better=parts[0][0].higher_is_better)
        return scores | {f"{name}/{key}": score for name, its in own.items() for key, score in its.items()}

    def _named(self, keys: Mapping[str, list[str]]) -> list[str]:
        """With several tasks, those that all have, and then each one's as TASK/KEY."""
        shared = [key for key in next(iter(keys.values()), []) if all(key in its for its in keys.values())]
        return shared + [f"{name}/{key}" for name, its in keys.items() for key in its if self._several]

    def _prepare(self, task: Any, samples: list[Any]) -> None:
        """The run decides who answers, when to stop, and what an error costs."""
        task.dataset = MemoryDataset(samples, name=task.dataset.name, location=task.dataset.location)
        task.epochs = self._repeats
        task.model = task.model_roles = task.early_stopping = task.cost_limit = None
        task.config = task.config.model_copy(
            update=dict.fromkeys(("attempt_timeout", "stream_idle_timeout", "timeout"))
        )
        task.max_samples = self._options.max_samples or task.max_samples or SAMPLES_AT_ONCE

    async def _evaluate(self) -> Any:
        return await eval_async(
            [each.task for each in self._tasks.values()],
            model=self._model,
            max_tasks=len(self._tasks),
            max_connections=self._model.api.max_connections(),
            fail_on_error=False,
            score_on_error=False,
            log_dir=str(self._workspace.scratch / "logs"),
            log_samples=False,
            log_realtime=False,
            score_display=False,
            ctl_server=False,
            **self._options.limits,
        )

    def _sample(self, transcript: Transcript) -> Sample:
        task, logged, opening = transcript.id.partition("/")[0], transcript.logged, transcript.opening
        sent = len(opening.prompt) if opening else 0
        limit = "steps" if transcript.out_of_steps else logged.limit and logged.limit.type
        fields: dict[str, Any] = {
            "id": transcript.id,
            "repeat": transcript.repeat,
            "category": task if self._several else None,
            "prompt": transcript.messages[:sent] or "",
            "trace": transcript.messages[sent:] if len(transcript.answers) > 1 or (opening and opening.tools) else None,
            "tools": opening and opening.tools,
            "answer": transcript.answers[-1].text if transcript.answers else None,
            "choices": logged.choices,
            "target": (logged.target if isinstance(logged.target, str) else "\n".join(logged.target)) or None,
            "limit_reached": limit,
        }
        failure = transcript.failure or _failure(transcript)
        values = None if failure else self._tallies[task].add(transcript.id, transcript.repeat, logged)
        marks = list((logged.scores or {}).values())
        if values is None:
            why = next((mark.explanation for mark in marks if mark.explanation), "no scorer gave it a value")
            return Sample.of([failure or Unanswered(Reason.HARNESS_FAILED, f"It is unscored: {why[:500]}")], **fields)
        fields["scores"] = values | {f"{task}/{key}": value for key, value in values.items() if self._several}
        fields["extracted"] = None if marks[0].answer is None else {"answer": marks[0].answer}
        fields["log"] = marks[0].explanation[:2000] if marks[0].explanation and not all(values.values()) else None
        replies: list[Reply] = [*transcript.answers]
        return Sample.of(replies, opening, **fields) if replies else Sample(**fields)


def _failure(transcript: Transcript) -> Unanswered | None:
    logged = transcript.logged
    if logged.error:
        return Unanswered(Reason.HARNESS_FAILED, f"The task raised {logged.error.message[:1000]}")
    if logged.limit and logged.limit.type in ("time", "working"):
        return Unanswered(
            Reason.HARNESS_FAILED,
            f"It reached the task's {logged.limit.type} limit, which also counts waiting for the server. "
            f"Raise --{logged.limit.type}-limit, or lower --max-samples, in extraArgs.",
        )
    if transcript.asked_judge and not transcript.answers:
        return Unanswered(
            Reason.JUDGE_FAILED,
            "Only the judge was asked, so a score would say nothing about the model. Either its user stopped at once, "
            "or the task's solver names a model of its own, where it should call get_model() with no name.",
        )
    return None


def _chosen(tasks: list[LoadedTask], wanted: list[str]) -> dict[str, list[str]]:
    """Each task's problems that --sample-id names: by their own id, as TASK/ID, or by a pattern for either."""
    if not wanted:
        return {each.name: list(each.problems) for each in tasks}
    known = [problem for each in tasks for problem in each.problems]
    named: set[str] = set()
    for text in wanted:
        pattern = text.replace("[", "[[]")
        found = [each for each in known if fnmatchcase(each, pattern) or fnmatchcase(each.partition("/")[2], pattern)]
        if not found:
            raise InputError(f"extraArgs: --sample-id: no sample has the id {text!r}.{suggest(text, known)}")
        named.update(found)
    return {each.name: [problem for problem in each.problems if problem in named] for each in tasks}


def _epochs(tasks: list[LoadedTask]) -> int:
    first, *others = {each.task.epochs or 1 for each in tasks}
    if others:
        raise InputError("suites: the tasks have different numbers of epochs. Give them one with --repeats.")
    return int(first)


def _sandbox_for(tasks: Collection[LoadedTask], workspace: Workspace) -> Sandbox | None:
    if not (name := next((each.name for each in tasks if each.runs_commands), None)):
        return None
    if not workspace.spec.declares_code:
        raise InputError(
            f"{name} runs the model's commands, and the benchmark must say so: set runs_code: true in its pack, or "
            "add --confirm_run_unsafe_code to extraArgs.",
            Reason.NOT_ALLOWED,
        )
    return Sandbox.for_workspace(workspace)
