"""How many calls a run would make to its model, and about what they would cost. Nothing is asked."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager, closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from evalplane.api.answers import Answer, Generate, Question, Reply, Unanswered, prompt_text
from evalplane.api.errors import Fault, Reason
from evalplane.api.manifests import ManifestSet
from evalplane.api.model import Prices
from evalplane.authoring.estimate import loaded
from evalplane.planning.plan import Plan, PlannedBenchmark
from evalplane.runners.async_samples import samples_of
from evalplane.sdk.backend import Backend
from evalplane.sdk.laptop import LocalBackend

BYTES_A_TOKEN = 4
_NOT_ASKED = Unanswered(Reason.ANSWER_MISSING, "This is a dry run.")


@dataclass
class FirstQuestions:
    """A model that notes what it is asked, and answers nothing. So no answer is scored, and no judge is called."""

    by_key: dict[str, Question] = field(default_factory=dict)
    is_all: bool = False
    """Set by a runner that asks everything at once. Any other may have more to ask, once it has the replies."""
    _calls: int = 0

    def ask(self, questions: Sequence[Question], *, last: bool = True) -> Iterator[tuple[int, Reply]]:
        self.is_all = self.is_all or (last and not self._calls)
        self._calls += 1
        self.by_key |= {question.key: question for question in questions}
        return ((position, _NOT_ASKED) for position in range(len(questions)))

    async def generate(self, question: Question) -> Reply:
        self._calls += 1
        self.by_key[question.key] = question
        return _NOT_ASKED

    def hold(self) -> AbstractAsyncContextManager[None]:
        return nullcontext()


@dataclass(frozen=True)
class CallEstimate:
    run: str
    benchmark: str
    calls: int
    """Requests to the model. Those that are the same count once."""
    missing: int
    is_all: bool
    """False if more requests follow from the replies, as a conversation's later turns do."""
    cache_read: bool
    """False where the stored answers cannot be seen. Every call then counts as missing."""
    prompt_tokens: int
    """Of the missing calls, as are the next two."""
    completion_tokens: int
    cost: float | None
    from_stored: bool
    """Whether `completion_tokens` goes by the stored answers. If not, it is the token limit."""


def first_questions(plan: Plan, benchmark: PlannedBenchmark, data_dir: Path | None) -> FirstQuestions:
    """Raises Fault for a benchmark that does not load here."""
    model = FirstQuestions()
    with loaded(plan.model_copy(update={"baseline": None}), benchmark, data_dir) as evaluation:
        for _ in samples_of(evaluation, model):
            if model.is_all:
                break
    return model


def estimate_calls(
    backend: Backend, plan: Plan, given: ManifestSet, data_dir: Path | None
) -> Iterator[CallEstimate | str]:
    """For each benchmark, or else a sentence on why not. A model that is not asked has none."""
    if plan.model.recorded or plan.model.external or plan.model.judge:
        return
    cache = backend.stored_answers(plan, given) if isinstance(backend, LocalBackend) else None
    with closing(cache) if cache else nullcontext():
        for benchmark in plan.benchmarks:
            try:
                asked = first_questions(plan, benchmark, data_dir)
            except Exception as error:  # A harness may raise anything, and the plan is still of use.
                why = error.message if isinstance(error, Fault) else f"{type(error).__name__}: {error}"
                yield f"{benchmark.name}: the model's calls cannot be counted here. {why}"
            else:
                stored = cache.look_up(list(asked.by_key)) if cache else {}
                yield _estimate(plan, benchmark.name, asked, stored, cache_read=cache is not None)


def _estimate(
    plan: Plan, benchmark: str, asked: FirstQuestions, stored: dict[str, Answer], *, cache_read: bool
) -> CallEstimate:
    missing = [question.request for key, question in asked.by_key.items() if key not in stored]
    read = sum(len(prompt_text(each.prompt).encode(errors="replace")) for each in missing) // BYTES_A_TOKEN
    limits = [each.max_tokens for each in missing if isinstance(each, Generate)]
    lengths = [answer.completion_tokens for answer in stored.values() if answer.completion_tokens is not None]
    written = round(fmean(lengths) * len(limits)) if lengths else sum(limits)
    return CallEstimate(
        run=plan.name,
        benchmark=benchmark,
        calls=len(asked.by_key),
        missing=len(missing),
        is_all=asked.is_all,
        cache_read=cache_read,
        prompt_tokens=read,
        completion_tokens=written,
        cost=_cost(plan.model.prices, read, written),
        from_stored=bool(lengths),
    )


def _cost(prices: Prices | None, read: int, written: int) -> float | None:
    return (read * prices.input + written * prices.output) / 1e6 if prices else None


def describe(estimate: CallEstimate, plan: Plan) -> str:
    calls = f"{estimate.calls:,} {'call' if estimate.calls == 1 else 'calls'} to the model"
    found = f"{estimate.missing:,} missing from the cache" if estimate.cache_read else "if none is in the cache"
    sentences = [f"{estimate.benchmark}: {calls}, {found}."]
    if estimate.missing and plan.spec.stored_only:
        sentences.append("A missing answer would be an error.")
    elif estimate.missing and (plan.model.endpoint or plan.model.source):
        bound = "about" if estimate.from_stored else "up to"
        sentences.append(f"Tokens: about {estimate.prompt_tokens:,} in, {bound} {estimate.completion_tokens:,} out.")
        if estimate.cost is not None:
            sentences.append(f"Cost: {bound} {float(f'{estimate.cost:.2g}'):,g}.")
        elif plan.model.endpoint:
            sentences.append("For their cost, set model.prices.")
    if not estimate.is_all:
        sentences.append("Later turns depend on the replies, and are not counted.")
    return " ".join(sentences)
