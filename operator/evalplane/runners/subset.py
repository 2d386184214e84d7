"""The random subset that `spec.sample` asks for, and the random order that early stopping needs."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TypeVar

from evalplane.api.base import digest
from evalplane.api.errors import InputError

T = TypeVar("T")

_SEED = b"evalplane sample 1"
"""Another seed would give other problems, which earlier sampled runs do not pair with."""


def take_sample(
    problems: Sequence[T],
    size: int | None,
    id_of: Callable[[T], str],
    needed: Mapping[str, Collection[str]] | None = None,
) -> list[T]:
    """The problems with `size` of the ids, in their own order. Every id has the same chance. With no size, all.

    The choice depends on the ids alone, and a larger sample contains a smaller one. Problems that share an id stay
    together. `needed` has the ids of each suite or metric that a score cannot do without.
    """
    if size is None:
        return list(problems)
    shuffled = sorted(set(map(id_of, problems)), key=_hash)
    ranks = {each: rank for rank, each in enumerate(shuffled)}
    enough = {name: min(ranks[each] for each in ids) + 1 for name, ids in (needed or {}).items() if ids}
    if missed := [name for name, least in enough.items() if least > size]:
        raise InputError(
            f"sample: these {size:,} problems include none for {missed[0]}, which a score needs. "
            f"Raise it to at least {max(enough.values()):,}."
        )
    return [problem for problem in problems if ranks[id_of(problem)] < size]


def in_random_order(problems: Iterable[str], seed: int) -> list[str]:
    return sorted(set(problems), key=lambda problem: digest([seed, problem]))


def _hash(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16, key=_SEED).digest()
