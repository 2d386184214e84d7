"""Rows with tools or a simulated user, each as an episode that goes at its own pace."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import replace
from functools import partial

from evalplane.api.agent import MAX_STEPS, MAX_TURNS, AgentSettings
from evalplane.api.answers import Answer, Messages, Unanswered
from evalplane.api.errors import InputError, Reason
from evalplane.api.samples import Sample
from evalplane.runners.async_samples import on_this_thread
from evalplane.runners.contract import Model, Workspace
from evalplane.runners.episodes import Episode, side_by_side
from evalplane.runners.functions import FunctionError
from evalplane.runners.judge import simulated_user, traces
from evalplane.runners.judge.items import Item
from evalplane.runners.judge.requests import JudgeRequestBuilder
from evalplane.runners.judge.scorer import ScorerInput
from evalplane.runners.judge.toolbox import EpisodeTools, Toolbox
from evalplane.runners.subset import in_random_order

Answered = tuple[Sample, ScorerInput | None]
NO_RESULT = "No result is known."


class AgentRunner:
    def __init__(self, workspace: Workspace, items: Sequence[Item], asker: JudgeRequestBuilder) -> None:
        model, settings = workspace.model, workspace.spec.agent or AgentSettings()
        self._workspace, self._asker = workspace, asker
        self._max_steps, self._max_turns = settings.max_steps or MAX_STEPS, settings.max_turns or MAX_TURNS
        self._toolbox = Toolbox(workspace, items)
        self._has_users = any(item.simulated_user for item in items)
        has_tools = bool(settings.tools) or any(item.tools for item in items)
        self.sends_tools = has_tools and not (model and (model.recorded or model.service or model.python))
        """A service or a function is a whole agent, with tools of its own."""
        self.is_needed = self.sends_tools or (self._has_users and not (model and model.recorded))
        if self.is_needed and workspace.generation.chat is False:
            raise InputError("generation.chat: rows with tools or a simulated user are conversations. Turn chat on.")
        if self.is_needed and self._has_users and model and not workspace.judge:
            raise InputError("simulated_user: the judge's model plays the user. Name one with --judge, or spec.judge.")
        if self.is_needed and model and model.endpoint and model.endpoint.batch:
            raise InputError("endpoint.batch: each step of an episode needs the last one's reply. Leave out --batch.")

    @property
    def definition(self) -> dict[str, object]:
        """Empty for a benchmark with no functions, no limits of its own and no simulated user."""
        judge, parts = self._workspace.judge, dict[str, object]()
        if self._toolbox.code or (self._max_steps, self._max_turns) != (MAX_STEPS, MAX_TURNS):
            parts["agent"] = [self._toolbox.code, self._max_steps, self._max_turns]
        if self._has_users:
            parts["user"] = [simulated_user.ROLE, simulated_user.GREETING, judge and judge.definition]
        return parts

    def check(self, items: Sequence[Item], *, compares_calls: bool) -> None:
        for item in items if self.sends_tools else ():
            self._toolbox.check_answerable(item)
            if compares_calls and item.expected_tool_calls:
                self._toolbox.check_expected(item)

    def user_calls(self, item: Item) -> int:
        """The most that one episode takes."""
        return self._max_turns + 1 if self.is_needed and item.simulated_user else 0

    def answers(self, items: Sequence[Item], model: Model) -> Iterator[Answered]:
        return on_this_thread(self._answers(items, model), model)

    async def _answers(self, items: Sequence[Item], model: Model) -> AsyncIterator[Answered]:
        turns = defaultdict(list)
        for item in items:
            turns[item.problem].append(item)
        episodes = (
            partial(self._conversation, turns[problem], repeat, model)
            for problem in in_random_order(turns, self._asker.seed)
            for repeat in range(self._asker.repeats)
        )
        async with model.hold():
            async for answered in side_by_side(episodes):
                for each in answered:
                    yield each

    async def _conversation(self, turns: Sequence[Item], repeat: int, model: Model) -> list[Answered]:
        """A sample for each of the row's turns. A simulated user's whole conversation is one."""
        tools = EpisodeTools(self._toolbox, turns[0], repeat) if self.sends_tools else None
        answered: list[Answered] = []
        before, earlier = self._asker.before(turns[0]), list[traces.Message]()
        lost: Unanswered | None = None
        for item in turns:
            if item.simulated_user and not (item.prompt or item.parts):
                said = await self._user_says(item, repeat, before)
                said = said or Unanswered(Reason.JUDGE_FAILED, "The simulated user stopped before its first message.")
                item, lost = (replace(item, prompt=said), None) if isinstance(said, str) else (item, said)
            opening = self._asker.messages(item, before)
            episode = Episode(
                model, self._workspace.generation, item.id, repeat, opening, tools.offered if tools else None
            )
            if lost:
                episode.fail(lost.reason, lost.message)
            limit = None if lost else await self._play(episode, item, repeat, tools)
            sample = episode.sample(**self._asker.described(item), tools=episode.tools or [], limit_reached=limit)
            if sample.error:
                lost = lost or Unanswered(
                    Reason(sample.error.reason), f"An earlier turn failed: {sample.error.message}"
                )
                answered.append((sample, None))
                continue
            last = episode.replies[-1]
            assert isinstance(last, Answer)
            sample.answer = "" if last.tool_calls else sample.answer  # Words that announce a call are no answer.
            case = self._asker.case(item, sample.final_text, before, last.contexts, episode.trace)
            sample.contexts = case.contexts
            answered.append(
                (sample, replace(case, steps=episode.trace, earlier=earlier, state=tools.state if tools else None))
            )
            before, earlier = (
                [*before, *episode.messages[len(opening) - 1 :]],
                [*earlier, dict(opening[-1]), *episode.trace],
            )
        return answered

    async def _play(self, episode: Episode, item: Item, repeat: int, tools: EpisodeTools | None) -> str | None:
        """Returns the limit that ended it, if any did."""
        turn = 1
        while (
            not (limit := await self._take_turn(episode, item, repeat, tools))
            and item.simulated_user
            and not episode.failed
        ):
            said = await self._user_says(item, repeat, episode.messages)
            if isinstance(said, Unanswered):
                episode.fail(said.reason, said.message)
            if not said or episode.failed:
                break
            if (turn := turn + 1) > self._max_turns:
                return "turns"
            episode.add({"role": "user", "content": said})
        return limit

    async def _take_turn(self, episode: Episode, item: Item, repeat: int, tools: EpisodeTools | None) -> str | None:
        for _ in range(self._max_steps):
            reply = await episode.step(context=self._asker.for_service.of(item, repeat))
            self._asker.for_service.note(item, repeat, reply)
            if not (tools and tools.offered and isinstance(reply, Answer) and reply.tool_calls):
                return None
            for call, traced in zip(reply.tool_calls, traces.tool_calls([reply.message]), strict=True):
                try:
                    episode.add_result(
                        call, await tools.answer(traced, episode.messages) if tools.can_answer else NO_RESULT
                    )
                except FunctionError as error:
                    episode.fail(Reason.HARNESS_FAILED, f"The tool {error}")
                    return None
            if not tools.can_answer:
                return "tool_results"
        return "steps"

    async def _user_says(self, item: Item, repeat: int, messages: Messages) -> str | Unanswered:
        assert self._workspace.judge is not None
        return await simulated_user.next_message(self._workspace.judge, item, repeat, self._asker.seed, messages)
