"""RTL-Repo: the next line of a Verilog file, given its repository. Nothing is simulated."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from statistics import fmean

from pydantic import BaseModel
from rapidfuzz.distance import Indel

from evalplane.api.answers import Answer
from evalplane.api.base import digest
from evalplane.api.generation import Generation
from evalplane.api.samples import Sample
from evalplane.data.rows import read_table
from evalplane.data.sources import read_source
from evalplane.data.upstream import RTL_REPO
from evalplane.runners.contract import Description, Model, Score, Workspace
from evalplane.runners.rtl import extraction
from evalplane.runners.rtl.evaluation import HARNESS
from evalplane.runners.rtl.options import Options
from evalplane.runners.rtl.requests import ProblemPrompt, RequestBuilder, choose
from evalplane.runners.rtl.rows import ProblemRow, checked
from evalplane.runners.subset import take_sample

NAME = "rtl-repo"
EXACT, SIMILARITY = "exact_match", "edit_similarity"

_DEFAULTS = Generation(temperature=0.2, max_tokens=50)
_FOR_CHAT = "Reply with the next line of the last Verilog file, and nothing else."


class _Snippet(BaseModel):
    path: str
    snippet: str


class _Row(ProblemRow):
    repo_name: str
    file_path: str
    context: list[_Snippet] = []
    cropped_code: str
    next_line: str


@dataclass(frozen=True, kw_only=True)
class _Problem(ProblemPrompt):
    next_line: str


class NextLine:
    def __init__(self, workspace: Workspace, options: Options) -> None:
        generation, data = _DEFAULTS.overridden_by(workspace.generation), workspace.spec.data
        columns = _Row.model_fields
        rows = checked(
            read_source(data, workspace, columns) if data else read_table(RTL_REPO.path(workspace), columns), _Row
        )
        problems = [
            _Problem(key=key, prompt=_prompt(row, options.prompt_characters), next_line=row.next_line)
            for key, row, _ in rows
        ]
        everything = choose(problems, options.problems)
        self._chat = bool(generation.chat)
        if self._chat:
            generation = Generation(system_prompt=_FOR_CHAT).overridden_by(generation)
        self._taken = take_sample(everything[: workspace.spec.limit], workspace.spec.sample, lambda each: each.key)
        self._asker = RequestBuilder(NAME, everything, generation)
        self._scores: dict[str, list[float]] = defaultdict(list)
        self.description = Description(
            harness=HARNESS,
            definition={"problems": digest([asdict(problem) for problem in everything])},
            total=len(self._taken) * self._asker.repeats,
            metric_keys=[EXACT, SIMILARITY],
            seeds={"generation": self._asker.seed},
            limit=workspace.spec.limit if len(self._taken) < len(everything) else None,
            sample=workspace.spec.sample and len(self._taken),
            available=len(everything),
            repeats=self._asker.repeats,
            pass_at=options.pass_at,
            streams=True,
            takes_rounds=True,
            mean_keys=[EXACT, SIMILARITY],
        )

    def samples(self, model: Model) -> Iterator[Sample]:
        # Sorting puts a repository's prompts side by side, where a server's prefix cache finds them.
        for attempt in self._asker.attempts(sorted(self._taken, key=lambda problem: problem.prompt), model):
            target = attempt.problem.next_line
            if not isinstance(attempt.reply, Answer):
                yield attempt.sample(target=target)
                continue
            text = attempt.reply.text_to_score(attempt.question.request)
            # Fifty tokens often end inside a chat model's fence.
            line = first_line(extraction.first_block(f"{text}\n```") if self._chat and "```" in text else text)
            scores = {EXACT: float(line.split() == target.split()), SIMILARITY: similarity(line, target)}
            for key, value in scores.items():
                self._scores[key].append(value)
            yield attempt.sample(target=target, extracted={"line": line}, scores=scores)

    def scores(self) -> Mapping[str, Score]:
        return {key: Score(fmean(values)) for key, values in self._scores.items()}


def first_line(text: str) -> str:
    """The first line of code, or else the last comment."""
    lines = [line for line in text.split("\n") if line.strip()]
    return next((line for line in lines if not line.lstrip().startswith("//")), lines[-1] if lines else "")


def similarity(line: str, target: str) -> float:
    """From 0 to 100, rounded for each row as upstream does."""
    return round(100 * Indel.normalized_similarity(line, target))


def _prompt(row: _Row, most: int) -> str:
    """Context gives way from its end. Only then does the file itself, from its start."""
    title, path = f"// Repo Name: {row.repo_name}\n", f"// Path: {row.file_path}\n"
    context = "".join(f"// Path: {file.path}\n{file.snippet}\n\n" for file in row.context)
    code = f"{row.cropped_code}\n"
    room = max(1, most - len(title) - len(path))
    if len(code) > room:
        context, code = "", code[-room - 1 :].partition("\n")[2] or code[-room:]
    elif len(context) + len(code) > room:
        kept = context[: max(0, room - len(code) - 1)].rpartition("\n")[0]
        context = kept and f"{kept}\n\n"
    return re.sub(r"\n{4,}", "\n\n", title + context + path + code)
