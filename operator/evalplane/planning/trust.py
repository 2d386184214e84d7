"""Whether a run may go on from the stored answers of a model that only an address names."""

from collections.abc import Collection, Iterable

from evalplane.api.answers import Answer
from evalplane.api.errors import Fault, Reason
from evalplane.api.status import Failure
from evalplane.planning.plan import Plan

ON_TRUST = (
    "This run goes on from stored answers, and takes the model on trust: another may be behind the address by now. "
    "State model.revision (--revision) to be sure."
)


def has_only_an_address(plan: Plan) -> bool:
    """Whether a redeploy could change the model with nothing in the plan to show it."""
    return plan.model.live is not None and not plan.model.revision


def borrows_answers(plan: Plan) -> bool:
    """Whether the stored answers are those of the run that `model.run` names."""
    return plan.identity is not None and plan.identity.scope != plan.own_scope


def was_redeployed(plan: Plan, failure: Failure | None) -> bool:
    """Whether a run ended because the replies named another model, so that a new run of it would do better."""
    changed = failure is not None and failure.reason == Reason.WEIGHTS_CHANGED
    return changed and has_only_an_address(plan) and not borrows_answers(plan)


def why_start_afresh(plan: Plan, failure: Failure | None) -> str | None:
    """Why a run that ended with `failure` is not resumed. None if it may be."""
    if was_redeployed(plan, failure):
        return "the replies name another model than its stored answers do"
    if failure and has_only_an_address(plan) and not plan.spec.cache:
        return "it failed with the cache off, and its model has no revision"
    return None


class AnsweringModels:
    """After a break, such as a suspension or a runner's death, replies must name a model that they named before it."""

    def __init__(self, plan: Plan, *, scored: bool) -> None:
        """`scored` says that some benchmark had its result before the run was opened."""
        self.has_recalled = False
        # Scoring an earlier run's answers again takes nothing on trust. Adding to them does.
        self._borrows = borrows_answers(plan)
        self._on_trust = scored and has_only_an_address(plan) and not self._borrows
        self._models: set[str | None] = set()
        """Those of all the stored answers. None stands for answers that name no model."""
        self._before_the_break: set[str | None] = set()
        self._attempts: dict[str, set[str]] = {}

    @property
    def warnings(self) -> tuple[str, ...]:
        return (ON_TRUST,) if self._on_trust else ()

    def recall(self, stored: Collection[str | None]) -> None:
        """Take in the models of the answers that the store had when the run was opened. Only the first call counts."""
        if not self.has_recalled:
            self.has_recalled, self._models = True, set(stored)
            self._note_break()

    def note_attempt(self, benchmark: str, attempt: str) -> None:
        attempts = self._attempts.setdefault(benchmark, {attempt})
        if attempt not in attempts:
            attempts.add(attempt)
            self._note_break()

    def admit(self, answers: Iterable[Answer]) -> Fault | None:
        """Take in new answers, or say why they may not be stored."""
        models = {answer.model for answer in answers}
        known = set(filter(None, self._before_the_break))
        if known and (new := set(filter(None, models)) - known):
            return Fault(
                Reason.WEIGHTS_CHANGED,
                f"The stored answers are from {min(known)!r}, and the replies now name {min(new)!r}. "
                "One score cannot mix the two. Start a new run that names the endpoint.",
            )
        self._on_trust |= bool(models and self._before_the_break)
        self._models |= models
        return None

    def _note_break(self) -> None:
        self._before_the_break = set(self._models)
        self._on_trust |= bool(self._models) and not self._borrows
