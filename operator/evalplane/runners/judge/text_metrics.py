"""Metrics that compare an answer with references or a schema, and need no judge. All are between 0 and 1."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from types import SimpleNamespace
from typing import Any

import regex

from evalplane.runners.judge.schemas import check_schema as check_schema
from evalplane.runners.judge.schemas import json_schema_valid as json_schema_valid
from evalplane.scoring.intervals import RESAMPLES, Interval

# Scripts that put no space between words are compared a character at a time, which needs no dictionary.
_SCRIPTS = "".join(rf"\p{{scx={name}}}" for name in ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar"))
_UNSPACED = rf"[[{_SCRIPTS}]&&[\p{{L}}\p{{Nl}}]--\p{{scx=Latin}}]"
_LETTER = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}]"
_CHARACTER = regex.compile(rf"(?V1){_UNSPACED}\p{{M}}*")
_WORD = regex.compile(rf"(?V1){_UNSPACED}\p{{M}}*|{_LETTER}[{_LETTER}\p{{M}}]*")
_TOKEN = regex.compile(
    rf"""(?V1x)
    {_UNSPACED}\p{{M}}*
    | (?: (?<![{_LETTER}.)-]) (?:-\p{{Sc}}?\.?|\.) (?=\d) )?    # A number's sign, or its leading point.
      {_LETTER} (?: [{_LETTER}\p{{M}}] | (?<=\d)[.:/](?=\d) )*
    | [[\p{{Sm}}\p{{Sc}}\p{{So}}%]--[|~]] | (?<=\p{{L}})\#      # Symbols tell C from C++, and < from >.
    """
)
_FULL_WIDTH = regex.compile(r"[\uff00-\uffef]+")
_INVISIBLE = regex.compile(r"\p{Cf}")
_THOUSANDS = regex.compile(r"(?<![\d.]|\d,)[1-9]\d{0,2}(?:,\d{3})+(?!,?\d)")
_SILENT = regex.compile(r"(?<=\p{L})['’](?=\p{L})|(?<=\b\p{Latin})\.(?=\p{Latin}\b)")
_ARTICLE = regex.compile(r"(?<!\S)(?:an?|the)\s+(?=[\"'“‘*]*\w)")


def versions() -> dict[str, str]:
    return {name: version(name) for name in ("jsonschema", "rouge-score", "sacrebleu")}


def exact_match(answer: str, references: Sequence[str]) -> float:
    return float(_tokens(answer) in map(_tokens, references))


def contains(answer: str, reference: str) -> bool:
    """Whole tokens count, so 147 does not contain 47. The second reading keeps the A of "Plan A is best"."""
    return any(_phrase(read(reference)) in _phrase(read(answer)) for read in (_tokens, _all_tokens))


def named_labels(answer: str, labels: Iterable[str]) -> set[str]:
    """The tokens of each label that is in the answer. The longest come first, so "not spam" does not name "spam"."""
    text, named = _phrase(_all_tokens(answer)), set()
    for phrase in sorted({_phrase(_all_tokens(label)) for label in labels}, key=len, reverse=True):
        while phrase in text:
            text = text.replace(phrase, " \n ")
            named.add(phrase)
    return named


def token_f1(answer: str, references: Sequence[str]) -> float:
    given = Counter(_tokens(answer))
    return max(_f1(given, Counter(_tokens(reference))) for reference in references)


def rouge(kind: str, answer: str, references: Sequence[str]) -> float:
    """The F-measure of rouge1, rouge2 or rougeL, without stemming."""
    from rouge_score.rouge_scorer import RougeScorer

    # It splits ASCII as the library's own does. That one drops every other character.
    tokenizer = SimpleNamespace(tokenize=lambda text: _WORD.findall(_folded(text)))
    return float(RougeScorer([kind], tokenizer=tokenizer).score_multi(references, answer)[kind].fmeasure)


def corpus_bleu(answers: Sequence[str], references_of_each: Sequence[Sequence[str]]) -> tuple[float, Interval | None]:
    """BLEU over one answer or more, and its 95% interval if there are several."""
    import numpy as np
    from sacrebleu.metrics.bleu import BLEU, MAX_NGRAM_ORDER

    # The answers have no say, or two models could be measured with different tokenizers.
    unspaced = any(_CHARACTER.search(text) for references in references_of_each for text in references)
    bleu = BLEU(tokenize="zh" if unspaced else "13a")

    def prepared(text: str) -> str:
        text = unicodedata.normalize("NFC", text)
        # The zh tokenizer would leave a run of kana or Thai as one word.
        return str(_CHARACTER.sub(r" \g<0> ", text)) if unspaced else text

    def statistics(answer: str, references: Sequence[str]) -> list[int]:
        one = bleu.corpus_score([prepared(answer)], [[prepared(reference)] for reference in references])
        return [one.sys_len, one.ref_len, *one.counts, *one.totals]

    def score(rows: Any) -> float:
        length, reference_length, *ngrams = rows.sum(axis=0).tolist()
        matched, total = ngrams[:MAX_NGRAM_ORDER], ngrams[MAX_NGRAM_ORDER:]
        return min(1.0, BLEU.compute_bleu(matched, total, length, reference_length, bleu.smooth_method).score / 100)

    # Sorted, so that the order in which answers arrived cannot move the interval.
    rows = np.array(sorted(statistics(*pair) for pair in zip(answers, references_of_each, strict=True)))
    if len(rows) < 2:
        return score(rows), None
    random = np.random.default_rng(0)
    draws = [score(rows[random.integers(len(rows), size=len(rows))]) for _ in range(RESAMPLES)]
    low, high = np.quantile(draws, [0.025, 0.975])
    return score(rows), (float(low), float(high))


def _folded(text: str) -> str:
    # NFKC on the whole text would turn 10² into 102.
    narrow = _FULL_WIDTH.sub(lambda found: unicodedata.normalize("NFKC", found[0]), _INVISIBLE.sub("", text))
    return unicodedata.normalize("NFC", narrow.casefold())


def _tokens(text: str) -> list[str]:
    text = _folded(text).replace("\N{MINUS SIGN}", "-")
    bare = _THOUSANDS.sub(lambda number: number[0].replace(",", ""), _ARTICLE.sub("", _SILENT.sub("", text)))
    # Text that is all punctuation is kept, or it would match an empty answer.
    return _TOKEN.findall(bare) or text.split()


def _all_tokens(text: str) -> list[str]:
    return _TOKEN.findall(_folded(text)) or text.split()


def _phrase(tokens: Sequence[str]) -> str:
    return f" {' '.join(tokens)} "


def _f1(given: Counter[str], wanted: Counter[str]) -> float:
    total = given.total() + wanted.total()
    return 2 * (given & wanted).total() / total if total else 1.0
