"""Noting which model wrote a benchmark's replies, and warning when it was not the one that was asked for."""

import re
from collections.abc import Iterator

from evalplane.api.answers import Answer
from evalplane.api.served import Served

_OLLAMA = "fp_ollama"
_DATE_OR_TAG = re.compile(r"[:@].+|-(\d{4}-\d\d-\d\d|\d\d-\d\d|\d{3,8})")


class ServedLog:
    """`asked` is the name in the requests, where the user chose it."""

    def __init__(self, asked: str | None, *, judge: bool = False) -> None:
        self._asked = asked
        self._role = "judge" if judge else "model"
        self._models: set[str] = set()
        self._fingerprints: set[str] = set()
        self._omitted: set[str] = set()

    def note(self, answer: Answer) -> None:
        if answer.model:
            self._models.add(answer.model)
        if answer.system_fingerprint:
            self._fingerprints.add(answer.system_fingerprint)
        self._omitted.update(answer.omitted_fields or ())

    @property
    def summary(self) -> Served | None:
        return Served.of(self._models, self._fingerprints, self._omitted)

    def warnings(self) -> Iterator[str]:
        role, models = self._role, sorted(self._models)
        if self._asked and len(models) > 1:
            yield (
                f"The {role}'s replies name {len(models)} models, such as {models[0]!r} and {models[1]!r}, so the"
                f" score may mix them. Name one exact version, and run again with a new {role}.revision."
            )
        elif self._asked and models and not same_model(self._asked, models[0]):
            yield (
                f"The {role}'s replies name {models[0]!r}, not {self._asked!r}. Check that the endpoint serves the"
                " model that you mean: some answer to any name."
            )
        # Stop strings are applied by the client, so leaving them out changes no answer.
        if sampling := sorted(self._omitted - {"stop"}):
            yield (
                f"The {role}'s service refuses {' and '.join(sampling)}, so it sampled by its own defaults."
                " Another run may get other replies."
            )
        if _OLLAMA in self._fingerprints:
            templates = ", and puts plain prompts in the chat template" if role == "model" else ""
            yield (
                f"The {role}'s server is Ollama, which silently cuts a prompt that exceeds its context{templates}."
                " Use the provider ollama, or set OLLAMA_CONTEXT_LENGTH above the longest prompt and its answer."
            )


def same_model(one: str, other: str) -> bool:
    """Whether two names differ by no more than a folder or owner, and a date or tag that only one of them has."""
    short, long = sorted(map(_bare, (one, other)), key=len)
    return short == long or (long.startswith(short) and bool(_DATE_OR_TAG.fullmatch(long, len(short))))


def _bare(name: str) -> str:
    return re.sub(r"([-:]latest|\.gguf)$", "", name.lower().rstrip("/").rpartition("/")[2])
