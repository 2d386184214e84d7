"""Two runs of a benchmark whose rows have changed in between, paired on the rows that have not.

A row is known by a hash of its content and never by its id, so one that was edited cannot pair.
"""

from collections import defaultdict, deque
from dataclasses import dataclass, replace

from evalplane.api.status import BenchmarkResult, MetricResult
from evalplane.scoring.score_table import ScoredResult, ScoreTable, mean
from evalplane.scoring.usage import usage_metrics

_NAMED = 5


@dataclass(frozen=True)
class SharedRows:
    base: ScoredResult
    """All of it, as if of the candidate's version: a shared row has the candidate's id, and any other a new one."""
    candidate: ScoredResult
    """Only the shared rows. Once rows were added, it lacks the metrics that are not means of their samples."""
    base_ids: dict[str, str]
    """The baseline's own id of each shared row, by the candidate's."""
    added: list[str]
    changed: list[str]
    """Ids that both runs have, with other content."""
    removed: list[str]

    @property
    def gone(self) -> list[str]:
        """The baseline's rows that the candidate was not asked."""
        return [*self.changed, *self.removed]

    def metric(self, key: str) -> MetricResult | None:
        """The candidate's on the shared rows, if the baseline's can be set beside it."""
        own, theirs = self.candidate.result.metric(key), self.base.result.metric(key)
        paired = own and theirs and self.candidate.column(own) and self.base.column(theirs)
        return own if paired or not self.gone else None  # With none gone, both totals are of the same rows.

    def base_of_shared_rows(self) -> ScoredResult:
        return _only(self.base, self.base_ids) if self.gone else self.base

    @property
    def summary(self) -> str:
        counts = {"added": self.added, "changed": self.changed, "removed": self.removed}
        news = ", ".join(f"{len(ids):,} {word}" for word, ids in counts.items() if ids) or "in another order"
        return f"The rows differ from the baseline's ({news}). The {len(self.base_ids):,} that both have are paired."

    @property
    def warning(self) -> str:
        """With the rows that are gone, those that the baseline did best on first, since they may hide a loss."""
        if not self.gone:
            return self.summary
        metric = self.base.result.headline
        means = column.means if metric and (column := self.base.column(metric)) else {}
        scores = {id: means[_gone(id)] for id in self.gone if _gone(id) in means}
        sign = -1 if metric and metric.direction == "lower" else 1
        ids = sorted(self.gone, key=lambda id: (-sign * scores.get(id, 0), id))
        names = ", ".join(id[:60] for id in ids[:_NAMED]) + f" and {len(ids) - _NAMED:,} more" * (len(ids) > _NAMED)
        scored = f", on which its {metric.name} was {mean(list(scores.values())):.4g}" if metric and scores else ""
        return f"{self.summary} The baseline also had {names}{scored}. Such rows may hide a loss."


def shared_rows(base: ScoredResult | None, candidate: ScoredResult) -> SharedRows | None:
    """None if the runs are of one version, or differ in more than their rows, or share none."""
    if base is None or base.result.version == candidate.result.version or why_unpaired(base.result, candidate.result):
        return None
    if not (base_ids := _pair(base.sheet, candidate.sheet)):
        return None
    new_ids = {old: new for new, old in base_ids.items()}
    gone = [id for id in base.sheet.categories if id not in new_ids]
    unpaired = {id for id in candidate.sheet.categories if id not in base_ids}
    renamed = replace(
        base,
        result=base.result.model_copy(update={"version": candidate.result.version}),
        sheet=base.sheet.renamed(new_ids | {id: _gone(id) for id in gone}),
    )
    return SharedRows(
        base=renamed,
        candidate=_only(candidate, base_ids) if unpaired else candidate,
        base_ids=base_ids,
        added=sorted(unpaired.difference(gone)),
        changed=[id for id in gone if id in unpaired],
        removed=[id for id in gone if id not in unpaired],
    )


def why_unpaired(base: BenchmarkResult, candidate: BenchmarkResult) -> str | None:
    """Why no row of two versions can pair, whatever the samples are."""
    if not (base.method_version and candidate.method_version):
        return "One of the runs does not record which rows it had."
    if base.method_version != candidate.method_version:
        return "More than its rows has changed, such as a metric, a scorer, a prompt or the judge."
    if any(each.subset or each.partial for each in (base, candidate)):
        return "Rows that were added or removed can be told only between two whole runs, with no limit or sample."
    return None


def _pair(base: ScoreTable, candidate: ScoreTable) -> dict[str, str]:
    """Among the copies of a row, those with one id pair first."""
    pairs = {id: id for id, row in candidate.row_digests.items() if base.row_digests.get(id) == row}
    free: dict[str, deque[str]] = defaultdict(deque)
    for id in sorted(base.row_digests.keys() - pairs.keys()):
        free[base.row_digests[id]].append(id)
    for id in sorted(candidate.row_digests.keys() - pairs.keys()):
        if twins := free[candidate.row_digests[id]]:
            pairs[id] = twins.popleft()
    return pairs


def _only(side: ScoredResult, ids: dict[str, str]) -> ScoredResult:
    sheet, metrics = side.sheet.renamed({id: id for id in ids}), []
    for metric in side.result.metrics:
        column = side.column(metric)
        if values := [value for id in ids for value in column.scores.get(id, ())] if column else []:
            metrics.append(metric.model_copy(update={"value": mean(values), "low": None, "high": None}))
    counts = sheet.counts(side.result.headline.key if side.result.headline else None)._asdict()
    fields = {"metrics": metrics, "usage": usage_metrics(sheet, side.prices) or None, **counts}
    return replace(side, result=side.result.model_copy(update=fields), sheet=sheet)


def _gone(id: str) -> str:
    return f"{id}\0gone"
