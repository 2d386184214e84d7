"""Putting a judge benchmark's prompts to the model, turn by turn."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from evalplane.api.answers import Answer, Generate, Messages, Prompt, Question, Reply, Unanswered
from evalplane.api.samples import Sample
from evalplane.runners.contract import Model, Workspace
from evalplane.runners.judge.items import Item
from evalplane.runners.judge.scorer import ScorerInput

MAX_TOKENS = 1024
WITH_PASSAGES = "Answer the question from these passages.\n\n{passages}\n\nQuestion: {prompt}"


class JudgeRequestBuilder:
    def __init__(self, workspace: Workspace, rows: int, *, retrieves: bool) -> None:
        """A system that `retrieves` is measured on its own passages, and any other on the row's."""
        model = workspace.model
        self._settings = workspace.generation
        self._rows = rows
        self._recorded = bool(model and model.recorded)
        self._is_bare = not (self._recorded or (model and model.service))
        self._retrieves = retrieves
        self.repeats = self._settings.repeats or 1
        self.seed = self._settings.seed or 0

    def answers(self, items: Sequence[Item], model: Model) -> Iterator[tuple[Sample, ScorerInput | None]]:
        turns = sorted({max(1, item.turn) for item in items})
        so_far: dict[tuple[str, int], Messages | Unanswered] = {}
        for turn in turns:
            asked: list[tuple[Item, Messages, Question]] = []
            for item in (item for item in items if max(1, item.turn) == turn):
                for repeat in range(self.repeats):
                    before = so_far.get((item.problem, repeat), item.before)
                    if isinstance(before, Unanswered):
                        lost = Unanswered(before.reason, f"An earlier turn got no answer: {before.message}")
                        yield self._answered(item, (), self._question(item, (), repeat), lost)
                    else:
                        asked.append((item, before, self._question(item, before, repeat)))
            for position, reply in model.ask([question for *_, question in asked], last=turn == turns[-1]):
                item, before, question = asked[position]
                sample, case = self._answered(item, before, question, reply)
                if item.turn and case:
                    said = [
                        {"role": "user", "content": self._text(item)},
                        {"role": "assistant", "content": case.answer},
                    ]
                    so_far[item.problem, question.repeat] = [*before, *said]
                elif isinstance(reply, Unanswered):
                    so_far[item.problem, question.repeat] = reply
                yield sample, case

    def _question(self, item: Item, before: Messages, repeat: int) -> Question:
        settings = self._settings
        request = Generate(
            prompt=self._prompt(item, before),
            max_tokens=settings.max_tokens or MAX_TOKENS,
            temperature=settings.temperature or 0.0,
            top_p=settings.top_p,
            stop=tuple(settings.stop or ()),
            seed=self.seed + repeat,
            chat_template_kwargs=settings.chat_template_kwargs,
        )
        return Question(request, item.id, repeat, (item.row, self._rows), item.rows.ids(item.row) if item.rows else ())

    def _prompt(self, item: Item, before: Messages) -> Prompt:
        text, system = self._text(item), None if self._recorded else self._settings.system_prompt
        if self._settings.chat is False and not before:
            return f"{system}\n\n{text}" if system else text
        if system:
            before = [{"role": "system", "content": system}, *(each for each in before if each["role"] != "system")]
        return [*before, {"role": "user", "content": text}]

    def _text(self, item: Item) -> str:
        if item.rows and item.rows.template:
            return item.rows.template.fill(item.prompt, item.columns)
        if item.contexts and item.turn < 2 and self._is_bare:
            return WITH_PASSAGES.format(passages="\n\n".join(item.contexts), prompt=item.prompt)
        return item.prompt

    def _answered(
        self, item: Item, before: Messages, question: Question, reply: Reply
    ) -> tuple[Sample, ScorerInput | None]:
        request, target = question.request, item.reference[0] if item.reference else None
        known: dict[str, Any] = {"id": item.id, "repeat": question.repeat, "category": item.category, "target": target}
        known |= {"prompt": request.prompt, "columns": (item.rows and item.rows.others(item.row)) or None}
        if not isinstance(reply, Answer):
            return Sample.of([reply], request, **known), None
        if item.rows and item.rows.template:  # A judge must see what was asked.
            item = replace(item, prompt=self._text(item))
        contexts, trace = reply.contexts if self._retrieves else item.contexts, reply.trace
        sample = Sample.of([reply], request, **known, answer=reply.text, contexts=contexts, trace=trace)
        return sample, ScorerInput(item, reply.text_to_score(request), before, contexts, trace)
