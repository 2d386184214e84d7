"""Prepares evalscope's port of IFBench's checkers, and restores the authors' ways where many verdicts rest on them."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import nltk

from evalplane.api.errors import InputError
from evalplane.data import punkt
from evalplane.runners.contract import Workspace

NAME = "ifbench"
REVISION = 1
"""Part of a benchmark's version. Raise it when a change here can change a verdict."""
_NEEDS = {"ratio:stop_words": punkt.STOPWORDS, "words:start_verb": punkt.TAGGER}


@dataclass(frozen=True)
class Checkers:
    definition: Mapping[str, object]
    obstacles: Mapping[str, str]
    """Why an instruction cannot be checked here, by its id."""

    def obstacle(self, row: Mapping[str, Any]) -> str | None:
        return next(
            (self.obstacles[each] for each in row.get("instruction_id_list", ()) if each in self.obstacles), None
        )


def prepare(workspace: Workspace) -> Checkers:
    """Call it before the checkers are imported: they would download NLTK's data from addresses of their own."""
    definition: dict[str, object] = {"revision": REVISION, "punkt": punkt.provide(workspace)}
    obstacles = {}
    for instruction, package in _NEEDS.items():
        try:
            definition[package.name] = punkt.provide(workspace, package)
        except InputError as error:
            if not workspace.data_dir or package.path_in(workspace.data_dir).exists():
                raise
            obstacles[instruction] = error.message
    _adjust_checkers()
    return Checkers(definition, obstacles)


@functools.cache
def _adjust_checkers() -> None:
    from evalscope.benchmarks.ifbench import instructions, instructions_registry, instructions_util

    # evalscope splits sentences by regular expressions, and compares trigrams of words.
    instructions_util.split_into_sentences = nltk.sent_tokenize
    instructions.NGramOverlapChecker.check_following = _overlaps_in_characters
    for checker in set(instructions_registry.INSTRUCTION_DICT.values()):
        checker.check_following = _false_without_words(checker.check_following)


def _overlaps_in_characters(checker: Any, answer: str) -> bool:
    own, reference = (set(nltk.ngrams(text, 3)) for text in (answer, checker._reference_text))
    return bool(own) and bool(
        checker._percentage - 2 <= len(own & reference) / len(own) * 100 <= checker._percentage + 2
    )


def _false_without_words(check: Callable[[Any, str], bool]) -> Callable[[Any, str], bool]:
    """Some checkers take the first word of a sentence that may have none. The authors' say False there."""

    def guarded(checker: Any, answer: str) -> bool:
        try:
            return check(checker, answer)
        except IndexError:
            return False

    return guarded
