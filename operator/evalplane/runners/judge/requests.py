"""Putting a judge benchmark's prompts to the model, turn by turn."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from evalplane.api.answers import Answer, Generate, Messages, Prompt, Question, Reply, Unanswered
from evalplane.api.samples import Sample
from evalplane.runners.contract import Model, Workspace
from evalplane.runners.episodes import MAX_TOKENS
from evalplane.runners.judge import traces
from evalplane.runners.judge.items import Item, with_text
from evalplane.runners.judge.scorer import ScorerInput
from evalplane.runners.judge.service_context import ServiceContexts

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
        self._system = None if self._recorded else self._settings.system_prompt
        self.for_service = ServiceContexts(model.service if model else None)
        self.repeats = self._settings.repeats or 1
        self.seed = self._settings.seed or 0

    def answers(self, items: Sequence[Item], model: Model) -> Iterator[tuple[Sample, ScorerInput | None]]:
        turns = sorted({max(1, item.turn) for item in items})
        so_far: dict[tuple[str, int], Messages | Unanswered] = {}
        traced: dict[tuple[str, int], list[dict[str, Any]]] = {}
        for turn in turns:
            asked: list[tuple[Item, Messages, Question]] = []
            for item in (item for item in items if max(1, item.turn) == turn):
                for repeat in range(self.repeats):
                    before = so_far.get((item.problem, repeat)) or self.before(item)
                    if isinstance(before, Unanswered):
                        lost = Unanswered(before.reason, f"An earlier turn got no answer: {before.message}")
                        yield self._answered(item, (), self._question(item, (), repeat), lost)
                    else:
                        asked.append((item, before, self._question(item, before, repeat)))
            for position, reply in model.ask([question for *_, question in asked], last=turn == turns[-1]):
                item, before, question = asked[position]
                sample, case = self._answered(item, before, question, reply)
                if item.turn and case:
                    said = [self._message(item), {"role": "assistant", "content": case.answer}]
                    case = replace(case, earlier=traced.get((item.problem, question.repeat), []))
                    traced[item.problem, question.repeat] = [*case.earlier, said[0], *(case.steps or said[1:])]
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
            context=self.for_service.of(item, repeat),
        )
        return Question(request, item.id, repeat, (item.row, self._rows), item.rows.ids(item.row) if item.rows else ())

    def _prompt(self, item: Item, before: Messages) -> Prompt:
        if self._recorded and item.parts:  # Recorded answers may be matched by the text of their prompts.
            item = replace(item, parts=None)
        if self._settings.chat is False and not (before or item.parts):
            return f"{self._system}\n\n{self._text(item)}" if self._system else self._text(item)
        return self.messages(item, before)

    def before(self, item: Item) -> Messages:
        """The row's own messages before its prompt, with their images."""
        return item.rows.images.loaded(item.before) if item.rows and item.before else item.before

    def messages(self, item: Item, before: Messages) -> Messages:
        if system := self._system:
            before = [{"role": "system", "content": system}, *(each for each in before if each["role"] != "system")]
        return [*before, self._message(item)]

    def described(self, item: Item) -> dict[str, Any]:
        """The fields of a sample that come from its row."""
        target, columns = item.reference[0] if item.reference else None, item.rows and item.rows.others(item.row)
        return {"category": item.category, "target": target, "columns": columns or None}

    def case(
        self, item: Item, answer: str, before: Messages, contexts: list[str] | None, trace: list[dict[str, Any]] | None
    ) -> ScorerInput:
        """A judge must see what was asked, so the item gets the template's text and the images' bytes."""
        parts = self._message(item)["content"] if item.parts else None
        prompt = self._text(item) if item.rows and item.rows.template else item.prompt
        item = replace(item, prompt=prompt, parts=parts, before=self.before(item))
        steps = trace and traces.steps_after(trace, None if item.turn else prompt)
        return ScorerInput(item, answer, before, contexts if self._retrieves else item.contexts, trace, steps=steps)

    def _message(self, item: Item) -> dict[str, Any]:
        text = self._text(item)
        if not (item.parts and item.rows):
            return {"role": "user", "content": text}
        parts = item.parts if text == item.prompt else with_text(item.parts, text)
        return item.rows.images.loaded([{"role": "user", "content": parts}])[0]

    def _text(self, item: Item) -> str:
        if item.rows and item.rows.template:
            return item.rows.template.fill(item.prompt, item.columns)
        if item.contexts and item.turn < 2 and self._is_bare:
            return WITH_PASSAGES.format(passages="\n\n".join(item.contexts), prompt=item.prompt)
        return item.prompt

    def _answered(
        self, item: Item, before: Messages, question: Question, reply: Reply
    ) -> tuple[Sample, ScorerInput | None]:
        self.for_service.note(item, question.repeat, reply)
        request = question.request
        prompt = self.messages(item, before) if item.parts else request.prompt
        known = {"id": item.id, "repeat": question.repeat, "prompt": prompt} | self.described(item)
        if not isinstance(reply, Answer):
            return Sample.of([reply], request, **known), None
        case = self.case(item, reply.text_to_score(request), before, reply.contexts, reply.trace)
        return Sample.of([reply], request, **known, answer=reply.text, contexts=case.contexts, trace=case.trace), case
