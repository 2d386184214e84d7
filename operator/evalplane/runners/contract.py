"""What a runner implements, and what it is given.

A runner is a `load(workspace) -> Evaluation` function, registered under the entry point group
`evalplane.runners`. It builds prompts and scores answers. The frame around it does the rest: the cache,
concurrency, replicas, resuming, storage, progress, error counts, intervals, avg@k, pass@k and pass^k.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from evalplane.api.answers import Answer, Question, Reply
from evalplane.api.benchmark import BenchmarkSpec, Direction
from evalplane.api.generation import Generation
from evalplane.api.model import ModelSpec
from evalplane.api.rubric import RubricSpec
from evalplane.api.samples import Sample
from evalplane.api.status import Unscorable

if TYPE_CHECKING:
    from evalplane.runners.judge.client import JudgeClient


@dataclass(frozen=True)
class Workspace:
    name: str
    spec: BenchmarkSpec
    """With the run's overrides applied."""
    files: Path
    """A folder with the benchmark's own files."""
    scratch: Path
    """An empty folder that is removed afterwards."""
    data_dir: Path | None = None
    """The data mirror."""
    inputs: Path | None = None
    """Where ConfigMaps and volumes appear: see `planning.environment.mount_point`."""
    unsandboxed: bool = False
    """The sandbox does not work here, and the run allows going without it."""
    model: ModelSpec | None = None
    """What will answer. None when a benchmark is only being checked."""
    judge: "JudgeClient | None" = None
    rubrics: Mapping[str, RubricSpec] = field(default_factory=dict)
    """Those that the benchmark names."""
    baseline: Callable[[], Iterator[Sample]] | None = None
    """Reads the baseline's samples of this benchmark, if the run has a baseline."""
    recall: Callable[[str, Callable[[], Awaitable[Answer]]], Awaitable[Answer]] | None = None
    """What is stored beside the model's answers under a key, or else what the function gives, once that is durable."""

    @property
    def generation(self) -> Generation:
        return self.spec.generation or Generation()


class Model(Protocol):
    def ask(self, questions: Sequence[Question], *, last: bool = True) -> Iterator[tuple[int, Reply]]:
        """Yield each question's position and reply, once, as they arrive. Questions are sent in the order given.

        Asking goes on in the background however slowly the replies are read. The model is released when the
        last reply is stored, unless `last` is false, which says that another call will follow.
        """

    async def generate(self, question: Question) -> Reply:
        """The reply to one question, once it is durable. Any number of calls may wait at once.

        Use it where a question depends on an earlier reply. For a list that is known beforehand, `ask` costs less.
        `runners.episodes` builds the questions of a conversation with tools.
        """

    def hold(self) -> AbstractAsyncContextManager[None]:
        """Keep the model's servers between questions, such as while a tool runs. It starts none."""


@dataclass(frozen=True)
class Description:
    harness: str
    """Its name and version, such as lm-eval 0.4.13."""
    definition: Mapping[str, object]
    """All else that defines the measurement, as JSON values. The benchmark's version is a hash of it."""
    total: int
    """How many samples there will be, each repeat counted."""
    metric_keys: Sequence[str] | None = None
    """The keys that will be scored, if that is known beforehand: a misspelt one then costs no model call."""
    seeds: Mapping[str, int] = field(default_factory=dict)
    limit: int | None = None
    """Set when problems were left out."""
    repeats: int = 1
    pass_at: Sequence[int] = ()
    """More values of k to estimate pass@k and pass^k for, where they are below `repeats`."""
    unscorable: Sequence[Unscorable] = ()
    """Problems that cannot be checked, and are not in `total`."""
    streams: bool = False
    """Whether the first `ask` covers every sample, and each is scored as it arrives. Early stopping needs that."""
    mean_keys: Collection[str] = ()
    """The metrics that are plain means of their samples' scores. Early stopping watches no others."""
    skipped: Mapping[str, str] = field(default_factory=dict)
    """The keys among `metric_keys` that will get no score, each with the reason."""
    judge_calls: int | None = None
    """Set when a judge has a part in the scores: the most calls that it gets, when every reply can be read."""
    calibration: bool = False
    """The scores measure the judge."""
    sample: int | None = None
    """With `spec.sample`, how many problems `subset.take_sample` took. A runner that leaves it unset is refused one."""
    available: int | None = None
    """How many problems the whole data has."""
    lower_keys: Collection[str] = ()
    """Those of `mean_keys` that are better when lower. Early stopping must know that before there is a Score."""
    takes_rounds: bool = False
    """Whether `samples` may be called again and again, with a model that each time answers only some of the problems,
    and then yields just those. A race needs that."""
    method: Mapping[str, object] | None = None
    """`definition` without the rows, if each sample has a `row_digest`. A baseline then outlasts a change of rows."""
    problems: Sequence[str] = ()
    """The problems' ids, from a runner that `streams` by `generate`. It starts them as `subset.in_random_order` has
    them for `generation.seed`, each with its repeats."""
    accuracy_keys: Sequence[str] = ()
    """Shares of which more is better, the primary metric first. Early stopping then needs no declared metrics."""


@dataclass(frozen=True)
class Score:
    value: float
    """The harness's own aggregate over the scored samples. With repeats, the mean over them."""
    interval: tuple[float, float] | None = None
    """For a value that is not the mean of the samples' scores, its 95% interval."""
    higher_is_better: bool | None = True
    """None if the harness does not say. A direction that the benchmark states comes first."""
    ratio: bool | None = None
    """Whether it is a share from 0 to 1. By default, true when every sample's score is."""
    by_category: Mapping[str, float] | None = None
    """For a value that is not the mean of the samples' scores, its value within each category."""
    direction: Direction | None = None
    """In place of `higher_is_better`, where neither way is."""

    @property
    def better(self) -> Direction | None:
        if self.direction or self.higher_is_better is None:
            return self.direction
        return "higher" if self.higher_is_better else "lower"


class Evaluation(Protocol):
    @property
    def description(self) -> Description: ...

    def samples(self, model: Model) -> Iterator[Sample] | AsyncIterator[Sample]:
        """Ask the model, and yield every sample once, scored or with its error, in any order.

        An async generator gets an event loop of its own, on the thread that loaded the evaluation.
        """

    def scores(self) -> Mapping[str, Score]:
        """The aggregates by metric key, after the last sample."""


Runner = Callable[[Workspace], Evaluation]
