"""Whether an evaluation set looks like production.

Each aspect sorts the conversations of both runs into groups, blind to which run each is from. So if both come from one
source, a group's split between the runs is hypergeometric, and Fisher's test of it is exact.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.stats import hypergeom

from evalplane.api.categories import category_key, plainest
from evalplane.api.production import Aspect, CoverageGap, Drift, DriftCheck, DriftExample
from evalplane.api.status import MetricResult
from evalplane.scoring.conversations import ScoredConversation
from evalplane.scoring.topics import Indices, TextGraph

ALPHA = 0.05
FEWEST_CONVERSATIONS = 30
MAX_FOR_TOPICS = 2000
"""Of each run. Comparing texts takes time by the square."""
TOPIC_STARTS = 300
SMALLEST_GROUP = 5
SMALLEST_DIFFERENCE = 0.05
SMALLEST_GAP = 0.02
GAPS_OF_AN_ASPECT = 5
EXAMPLES = 3
_QUANTILES = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)
_NAME_CHARACTERS, _EXAMPLE_CHARACTERS = 120, 200


class _Group(NamedTuple):
    members: Indices
    describe: Callable[[], tuple[str, Indices]]
    """Its name, and its members with the best examples first. Only a few groups are ever described."""


@dataclass(frozen=True)
class _Grouping:
    """The conversations that an aspect applies to, those of the evaluation set first, and their groups."""

    pool: Sequence[ScoredConversation]
    from_evaluation: int
    groups: list[_Group]


class _Difference(NamedTuple):
    group: _Group
    p_value: float
    production: float
    evaluation: float

    @property
    def size(self) -> float:
        return abs(self.production - self.evaluation)

    @property
    def is_gap(self) -> bool:
        return self.production >= max(SMALLEST_GAP, 2 * self.evaluation)

    @property
    def is_drift(self) -> bool:
        """With enough conversations any difference is significant, so it must also be large enough to matter."""
        return self.p_value <= ALPHA and (self.size >= SMALLEST_DIFFERENCE or self.is_gap)


Runs = tuple[Sequence[ScoredConversation], Sequence[ScoredConversation]]


def find_drift(
    evaluation: Sequence[ScoredConversation],
    production: Sequence[ScoredConversation],
    metrics: Sequence[MetricResult],
    evaluation_run: str,
    *,
    share: float = 1,
    quotes: bool = True,
) -> Drift:
    """`metrics` are production's. Scores are compared on the primary one or, failing that, the first that both have.

    `share` is this test's part of ALPHA, where several benchmarks are tested. Without `quotes`, nothing that
    users wrote is in the result.
    """
    runs = evaluation, production
    groupings: dict[Aspect, _Grouping | str] = {
        "categories": _categories(runs),
        "lengths": _lengths(runs),
        "topics": _topics(runs, quotes),
        "scores": _scores(runs, metrics),
    }
    aspects = sum(isinstance(each, _Grouping) and bool(each.groups) for each in groupings.values())
    checks, gaps = [], []
    for aspect, grouping in groupings.items():
        if isinstance(grouping, str):
            checks.append(DriftCheck(aspect=aspect, message=grouping))
            continue
        differences = _differences(grouping, share / max(1, aspects))
        checks.append(_check(aspect, differences))
        gaps += list(_gaps(aspect, grouping, differences, quotes))[:GAPS_OF_AN_ASPECT]
    too_few = min(map(len, runs)) < FEWEST_CONVERSATIONS or all(check.drifted is None for check in checks)
    return Drift(
        verdict="Drifted" if any(check.drifted for check in checks) else "TooFewSamples" if too_few else "NoDriftFound",
        evaluation_run=evaluation_run,
        evaluation_conversations=len(evaluation),
        production_conversations=len(production),
        checks=checks,
        gaps=gaps,
    )


def _differences(grouping: _Grouping, share: float) -> list[_Difference]:
    """The clearest first. Bonferroni's correction divides the aspect's share of ALPHA among its groups."""
    groups, total, first = grouping.groups, len(grouping.pool), grouping.from_evaluation
    if not groups:
        return []
    sizes = np.array([len(group.members) for group in groups], dtype=int)
    counts = np.array([np.count_nonzero(group.members >= first) for group in groups], dtype=int)
    (drawn, found), kind = np.unique([sizes, counts], axis=1, return_inverse=True)  # Many groups split alike.
    split = total, total - first, drawn
    tails = np.minimum(hypergeom.cdf(found, *split), hypergeom.sf(found - 1, *split))[kind.ravel()]
    corrected = np.minimum(1, 2 * tails * len(groups) / share)
    differences = [
        _Difference(group, float(p_value), float(count / (total - first)), float((size - count) / first))
        for group, p_value, count, size in zip(groups, corrected, counts, sizes, strict=True)
    ]
    return [differences[index] for index in np.argsort(tails, kind="stable")]


def _check(aspect: Aspect, differences: Sequence[_Difference]) -> DriftCheck:
    if not differences:
        return DriftCheck(aspect=aspect, message="The conversations are too few, or all alike.")
    clearest = next((each for each in differences if each.is_drift), differences[0])
    name, _ = clearest.group.describe()
    shares = f"{clearest.production:.1%} of production, {clearest.evaluation:.1%} of the set"
    return DriftCheck(
        aspect=aspect,
        drifted=clearest.is_drift,
        p_value=clearest.p_value,
        size=clearest.size,
        message=f"{name[:_NAME_CHARACTERS]}: {shares}",
    )


def _gaps(
    aspect: Aspect, grouping: _Grouping, differences: Sequence[_Difference], quotes: bool
) -> Iterator[CoverageGap]:
    """Of groups that overlap by more than a tenth, only the clearest."""
    taken = np.zeros(len(grouping.pool), dtype=bool)
    for each in differences:
        if not (each.is_drift and each.is_gap) or taken[each.group.members].mean() > 0.1:
            continue
        taken[each.group.members] = True
        name, ordered = each.group.describe()
        own = (grouping.pool[index] for index in ordered if index >= grouping.from_evaluation)
        distinct = list({one.text[:_EXAMPLE_CHARACTERS]: one.id for one in own}.items())
        yield CoverageGap(
            aspect=aspect,
            name=name[:_NAME_CHARACTERS],
            production=each.production,
            evaluation=each.evaluation,
            examples=[DriftExample(id=id, text=text if quotes else None) for text, id in distinct[:EXAMPLES]],
        )


def _named(name: str, members: Indices) -> _Group:
    return _Group(members, lambda: (name, members))


def _having(runs: Runs, has: Callable[[ScoredConversation], object]) -> Runs | None:
    evaluation, production = ([each for each in run if has(each)] for run in runs)
    return (evaluation, production) if evaluation and production else None


def _categories(runs: Runs) -> _Grouping | str:
    if not (labelled := _having(runs, lambda each: each.category)):
        return "It needs categories in both runs."
    pool, members = [*labelled[0], *labelled[1]], defaultdict(list)
    for index, each in enumerate(pool):
        members[category_key(each.category or "")].append(index)
    groups = [
        _named(plainest(*{pool[index].category or "" for index in its}), np.array(its))
        for its in members.values()
        if SMALLEST_GROUP <= len(its) < len(pool)
    ]
    return _Grouping(pool, len(labelled[0]), groups)


def _lengths(runs: Runs) -> _Grouping | str:
    if not (written := _having(runs, lambda each: each.text)):
        return "It needs prompts in both runs."
    return _ranges(written, lambda each: len(each.text), lambda way, bound: f"{way} {bound:,.0f} characters")


def _scores(runs: Runs, metrics: Sequence[MetricResult]) -> _Grouping | str:
    shared = [each for each in metrics if all(any(each.key in one.scores for one in run) for run in runs)]
    metric = max(shared, key=lambda each: each.primary, default=None)
    if not (metric and (scored := _having(runs, lambda each: metric.key in each.scores))):
        return "It needs a metric that both runs have."
    return _ranges(scored, lambda each: each.scores[metric.key], lambda way, bound: f"{metric.name} {way} {bound:.4g}")


def _ranges(runs: Runs, value: Callable[[ScoredConversation], float], name: Callable[[str, float], str]) -> _Grouping:
    """Each quantile cuts the conversations in two. A side that is rarer in the set is the one to name."""
    pool, first = [*runs[0], *runs[1]], len(runs[0])
    values = np.array([value(each) for each in pool])
    quantiles = np.quantile(values, _QUANTILES, method="lower")
    # Where nearly all have the highest value, as with passes, the cut is just under it.
    under_highest = values[values < values.max()].max(initial=values.min())
    groups = []
    for bound in np.unique(np.minimum(quantiles, under_highest)):
        above = values > bound
        if SMALLEST_GROUP <= above.sum() <= len(pool) - SMALLEST_GROUP:
            # The test is two-sided, so it is the same for either side.
            way, side = ("above", above) if above[first:].mean() > above[:first].mean() else ("up to", ~above)
            groups.append(_named(name(way, bound), np.flatnonzero(side)))
    return _Grouping(pool, first, groups)


def _topics(runs: Runs, quotes: bool) -> _Grouping | str:
    if not (written := _having(runs, lambda each: each.text)):
        return "It needs prompts in both runs."
    random = np.random.default_rng(0)
    evaluation, production = ([run[at] for at in random.permutation(len(run))[:MAX_FOR_TOPICS]] for run in written)
    pool = [*evaluation, *production]
    # Distinct and sorted, since ties go by position, which would tell the run.
    texts = sorted({each.text for each in pool})
    position = {text: index for index, text in enumerate(texts)}
    text_of = np.array([position[each.text] for each in pool])
    copies, graph = np.bincount(text_of), TextGraph(texts)

    def describe(members: Indices) -> tuple[str, Indices]:
        """The set may be confidential, so none of its words is shown."""
        own = members[members >= len(evaluation)]
        if len(own) / len(production) < len(members) / len(pool):
            theirs = members[members < len(evaluation)]
            return f"the topic of {pool[theirs[np.argmax(graph.centrality(text_of[theirs]))]].id}", own
        own = own[np.argsort(-graph.centrality(text_of[own]), kind="stable")]
        words = graph.telling_words(np.unique(text_of[own])) if quotes else []
        return ", ".join(words) or f"the topic of {pool[own[0]].id}", own

    groups = []
    starts = random.choice(len(texts), min(TOPIC_STARTS, len(texts)), replace=False, p=copies / len(pool))
    for near in graph.neighbourhoods(starts):
        if copies[near].sum() >= SMALLEST_GROUP:
            members = np.flatnonzero(np.bincount(near, minlength=len(texts))[text_of])
            groups.append(_Group(members, partial(describe, members)))
    return _Grouping(pool, len(evaluation), groups)
