"""Groups of texts that use the same words. They are found from the texts alone, with no model."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import regex
from numpy.typing import NDArray
from scipy.sparse import csr_array

MAX_CHARACTERS = 2000
STEM_CHARACTERS = 6
NEIGHBOURS = 20
STEPS = 6
SIZES = (1, 8, 16, 32, 64, 128, 256, 512, 1024)

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_UNSPACED_RUN = regex.compile(f"[{_UNSPACED}]+")
_WORD = regex.compile(r"[\p{L}\p{M}]{2,30}")
_ROWS_AT_ONCE = 256

Indices = NDArray[np.intp]


def words_and_terms(text: str) -> tuple[set[str], set[str]]:
    """What names a topic, and what texts are compared by. In a script with no spaces, a word is two characters."""
    text = unicodedata.normalize("NFKC", text[:MAX_CHARACTERS]).casefold()
    runs = [] if text.isascii() else _UNSPACED_RUN.findall(text)
    words = set(_WORD.findall(_UNSPACED_RUN.sub(" ", text) if runs else text))
    words.update(first + second for run in runs for first, second in pairwise(run))
    return words, {word[:STEM_CHARACTERS] for word in words}.union(*runs)


class TextGraph:
    """Distinct texts, each linked to those that are most like it."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._words, terms = zip(*map(words_and_terms, texts), strict=True)
        self._counts = Counter(word for words in self._words for word in words)
        self._links = _links(_tf_idf(terms))

    def neighbourhoods(self, starts: Indices) -> Iterator[Indices]:
        """For each start and each of SIZES, the texts from which a short random walk is likeliest to end there.

        A walk joins texts of one topic that share no word.
        """
        count = len(self._words)
        chances = np.zeros((count, len(starts)))
        chances[starts, np.arange(len(starts))] = 1
        totals = np.maximum(self._links.sum(axis=1), 1e-12)[:, None]
        for _ in range(STEPS):
            chances = self._links @ chances / totals
        chances[starts, np.arange(len(starts))] = math.inf
        for order, reached in zip(np.argsort(-chances.T, kind="stable"), (chances > 0).sum(0), strict=True):
            # One that holds most of the texts is no topic.
            yield from (order[:size] for size in sorted({min(size, reached, count // 2) for size in SIZES}))

    def centrality(self, texts: Indices) -> NDArray[np.float64]:
        """For each of these texts, how many of the others it is linked to."""
        return np.asarray((self._links[texts][:, texts] > 0).sum(axis=1), dtype=float)

    def telling_words(self, texts: Indices, most: int = 5) -> list[str]:
        """Those that are common in these texts and rare in the others."""
        own = [self._words[index] for index in texts]
        inside, lift = Counter(word for words in own for word in words), len(self._words) / len(own)
        weights = {word: count * math.log(lift * count / self._counts[word]) for word, count in inside.items()}
        return sorted(weights, key=lambda word: (-weights[word], word))[:most]


def _tf_idf(texts: Sequence[set[str]]) -> csr_array:
    """A row of length 1 for each text. A term counts once, and not at all if only one text has it."""
    counts = Counter(term for terms in texts for term in terms)
    column = {term: index for index, term in enumerate(sorted(term for term in counts if counts[term] > 1))}
    cells = [(row, column[term]) for row, terms in enumerate(texts) for term in sorted(terms) if term in column]
    rows, columns = np.array(cells, dtype=int).reshape(-1, 2).T
    weights = np.log((len(texts) + 1) / np.bincount(columns))[columns]
    weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
    return csr_array((weights, (rows, columns)), shape=(len(texts), max(1, len(column))))


def _links(vectors: csr_array) -> csr_array:
    """Both ways between each text and its nearest neighbours, weighted by their cosine."""
    count = vectors.shape[0]
    each = min(NEIGHBOURS, math.ceil(count / 10))
    nearest, cosines = [], []
    for first in range(0, count, _ROWS_AT_ONCE):
        block = (vectors[first : first + _ROWS_AT_ONCE] @ vectors.T).toarray()
        np.fill_diagonal(block[:, first:], 0)
        nearest.append(np.argpartition(-block, each - 1)[:, :each].copy())
        cosines.append(np.take_along_axis(block, nearest[-1], 1))
    places = np.repeat(np.arange(count), each), np.concatenate(nearest).ravel()
    links = csr_array((np.concatenate(cosines).ravel(), places), shape=(count, count))
    return links + links.T
