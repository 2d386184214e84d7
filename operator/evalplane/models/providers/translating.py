"""What the providers for hosted APIs share, so that each of them only writes a body and reads a reply."""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from evalplane.api.answers import Answer, Feature, Generate
from evalplane.api.errors import InputError
from evalplane.models.client.provider import ModelProvider
from evalplane.models.client.refused_fields import OPTIONAL, TASK_BEGINS_ANSWER, RefusedFields
from evalplane.models.client.sender import RetryingSender

Json = dict[str, Any]

STOPS_SENT = 4
"""The most that OpenAI and vLLM take. The client applies every stop string to the reply."""


class TranslatingProvider(ModelProvider):
    features: Collection[Feature] = {"tools", "images", "response_schema", "reasoning_effort"}
    setting_names: Mapping[str, str]
    """The sampling settings that the API has: its own name for each, by OpenAI's."""
    continues_answers = False
    """Whether the model goes on from a last message of its own, as a task that begins the answer needs."""

    def __init__(self, sender: RetryingSender) -> None:
        super().__init__(sender)
        self.refused = RefusedFields()

    @abstractmethod
    def compose(self, request: Generate, settings: Json) -> tuple[str, Json]:
        """The route and the body. `settings` are in the API's own names."""

    @abstractmethod
    def read(self, reply: Any) -> Answer:
        """A part that is missing or of the wrong type may raise whatever it does."""

    async def generate(self, request: Generate) -> Answer:
        answer = await self.refused.ask(self._settings(request), partial(self._send, request))
        answer.omitted_fields = sorted({*(answer.omitted_fields or ()), *self._lacking(request)}) or None
        return answer

    def translate(self, request: Generate) -> tuple[str, Json, list[str]]:
        """The route and the body that `generate` would send first, and the settings that are left out of it."""
        self.check_features(request)
        settings = self._settings(request)
        omitted = self.refused.names & settings.keys()
        route, body = self._compose(request, {name: settings[name] for name in settings if name not in omitted})
        return route, self.config.with_extra_body(body), sorted({*omitted, *self._lacking(request)})

    async def _send(self, request: Generate, settings: Json) -> Answer:
        return await self.post(*self._compose(request, settings), request, self.read)

    def _compose(self, request: Generate, settings: Json) -> tuple[str, Json]:
        return self.compose(request, {self.setting_names[name]: value for name, value in settings.items()})

    def _settings(self, request: Generate) -> Json:
        provider, prompt = self.config.provider, request.prompt
        if request.chat_template_kwargs:
            fix = "Remove them. To control reasoning, set endpoint.reasoningEffort."
            raise InputError(f"generation.chatTemplateKwargs: the provider {provider} cannot send these. {fix}")
        if not (self.continues_answers or isinstance(prompt, str)) and prompt[-1]["role"] == "assistant":
            raise InputError(TASK_BEGINS_ANSWER)
        wanted = _wanted(request)
        if unknown := sorted(wanted.keys() - self.setting_names.keys() - OPTIONAL):
            fix = "Remove it from the harness's generation arguments, or give the API's own in endpoint.extraBody."
            raise InputError(f"The benchmark's requests set {unknown[0]}, which {provider} cannot be sent. {fix}")
        return {name: value for name, value in wanted.items() if name in self.setting_names}

    def _lacking(self, request: Generate) -> set[str]:
        """Settings that the API has no field for. A greedy answer does not miss its seed."""
        return _wanted(request).keys() - self.setting_names.keys() - (set() if request.temperature else {"seed"})


def _wanted(request: Generate) -> Json:
    # Anthropic refuses a stop string that is only white space.
    stop = [string for string in dict.fromkeys(request.stop) if string.strip()][:STOPS_SENT]
    settings = {"max_tokens": request.max_tokens, "temperature": request.temperature, "top_p": request.top_p}
    return given(**settings, seed=request.seed, stop=stop or None) | dict(request.extra or ())


def given(**fields: Any) -> Json:
    """Those that are not None."""
    return {name: value for name, value in fields.items() if value is not None}


def same_names(*names: str) -> dict[str, str]:
    return {name: name for name in names}
