"""The baseline's answers, for a win rate."""

from collections.abc import Iterable
from dataclasses import replace

from evalplane.api.errors import InputError
from evalplane.api.messages import plain_text, since_the_user
from evalplane.api.samples import Sample
from evalplane.runners.judge.items import Item
from evalplane.runners.judge.scorer import ScorerInput


class BaselineAnswers:
    def __init__(self, samples: Iterable[Sample]) -> None:
        self._samples = {(sample.id, sample.repeat): sample for sample in samples}
        self._repeats = max((repeat for _, repeat in self._samples), default=0) + 1
        if not self._samples:
            raise InputError("spec.baseline: win_rate needs its answers, and it has none for this benchmark.")

    def check(self, items: Iterable[Item]) -> None:
        for item in items:
            sample = self._samples.get((item.id, 0))
            if sample is None or not (sample.error or item.prompt in _asked(sample)):
                fix = "Run the baseline on the same rows, with no lower limit."
                raise InputError(
                    f"spec.baseline: win_rate needs its answer to {item.id}, which it was not asked. {fix}"
                )

    def facing(self, case: ScorerInput, repeat: int) -> ScorerInput:
        """The case with its rival, unless the baseline got no answer."""
        sample = self._samples.get((case.item.id, repeat % self._repeats))
        if sample is None or sample.answer is None:
            return case
        before = [] if isinstance(sample.prompt, str) else [m for m in sample.prompt[:-1] if m["role"] != "system"]
        steps = sample.trace and (sample.trace if sample.tools is not None else since_the_user(sample.trace))
        return replace(case, rival=ScorerInput(case.item, sample.final_text, before, sample.contexts, steps=steps))


def _asked(sample: Sample) -> str:
    return sample.prompt if isinstance(sample.prompt, str) else plain_text(sample.prompt[-1]["content"])
