"""What a benchmark's column shows: its current version, its metric and their display text."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from evalplane.api.benchmark import BenchmarkSpec, Metric
from evalplane.api.directions import stated_direction
from evalplane.api.judge import SkippedMetric
from evalplane.api.status import BenchmarkResult, MetricResult
from evalplane.results.formatting import goals_met
from evalplane.results.matrix.records import MatrixColumn, MetricInfo, Translations
from evalplane.scoring.lifecycle import current_card, is_retired, settled_metrics

_LANGUAGES = {"en": "en", "zh": "zh-CN"}


@dataclass(frozen=True)
class BenchmarkHistory:
    """A benchmark as it is now, with its results, oldest first."""

    name: str
    spec: BenchmarkSpec
    results: Sequence[BenchmarkResult]

    @cached_property
    def reference(self) -> BenchmarkResult:
        """The newest result, but a trial or a score from elsewhere does not put the others out of date."""
        return max(
            reversed(self.results),
            key=lambda each: (bool(each.headline), not each.external, not each.subset, not each.skipped),
        )

    @cached_property
    def _translated(self) -> dict[str, BenchmarkSpec]:
        return {language: self.spec.translated(tag) for language, tag in _LANGUAGES.items()}

    @property
    def title(self) -> Translations:
        return {language: spec.title or self.name for language, spec in self._translated.items()}

    def shown(self, result: BenchmarkResult) -> BenchmarkResult:
        """Without its retired metrics, or those of usage."""
        skipped = [each for each in result.skipped or () if self.is_live(_stand_in(each))]
        metrics = list(filter(self.is_live, result.metrics))
        return result.model_copy(update={"metrics": metrics, "skipped": skipped, "usage": None})

    def describe(self, metric: MetricResult) -> MetricInfo:
        texts = {
            language: next((m for m in spec.metrics if m.key == metric.key), Metric(key=metric.key))
            for language, spec in self._translated.items()
        }
        declared = next((m for m in settled_metrics(self.spec) if m.key == metric.key), None)
        return MetricInfo(
            key=metric.key,
            name=metric.name,
            label={language: text.label or metric.label or metric.name for language, text in texts.items()},
            description={language: text.description for language, text in texts.items() if text.description},
            direction=(declared and stated_direction(declared)) or metric.direction,
            card=current_card(metric, self.spec, self._newest(metric)),
        )

    def column(self) -> MatrixColumn | None:
        """None when every metric is retired."""
        if (metric := self._headline()) is None:
            return None
        return MatrixColumn(
            name=self.name,
            category=self.spec.category,
            title=self.title,
            summary={language: spec.summary for language, spec in self._translated.items() if spec.summary},
            version=self.reference.version,
            metric=self.describe(metric),
        )

    def _newest(self, metric: MetricResult) -> BenchmarkResult | None:
        return next((each for each in reversed(self.results) if each.metric(metric.key)), None)

    def _headline(self) -> MetricResult | None:
        """The primary metric. Once that is retired, its successor, or else the next."""
        reference = self.reference
        # A skipped metric can head a column, whose cells then say that they have no score.
        skipped = [_stand_in(each) for each in reference.skipped or ()]
        metrics = [*reference.metrics, *skipped]
        declared = self.spec.primary.key if self.spec.metrics else None
        primary = next((m for m in metrics if m.key == declared), reference.headline or (skipped or metrics)[0])
        card = current_card(primary, self.spec, self._newest(primary))
        successors = [m for m in metrics if card and card.successor in (m.name, m.key)]
        return next(filter(self.is_live, (primary, *successors, *metrics)), None)

    def is_live(self, metric: MetricResult) -> bool:
        return not is_retired(metric, self.spec, self._newest(metric))


def met_by(result: BenchmarkResult, metric: MetricResult | None, about: MetricInfo) -> dict[str, bool] | None:
    """Which goals of the card, as it is now, are met. A part of a benchmark is not held to them."""
    if metric is None or about.card is None or result.subset or result.partial:
        return None
    return goals_met(metric.value, about.card, about.direction) or None


def _stand_in(skipped: SkippedMetric) -> MetricResult:
    """To look up a skipped metric's card and text by. Its value is never shown."""
    return MetricResult(key=skipped.key, name=skipped.name, value=0)
