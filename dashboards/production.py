"""Does the evaluation still stand for what users ask and think?"""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from dashboards.parts import Filter, Query, board, by, colours, dashed, select, tiles, trend

FILTERS = tuple(map(Filter, ("namespace", "suite", "model", "benchmark")))
RESULT = "namespace, suite, model, benchmark, limit"
NAME = "{{model}} {{benchmark}}"


def build() -> Dashboard:
    drifted = tiles(
        "Aspects that have drifted",
        "Of categories, lengths, topics and scores. `evalplane drift` names what the evaluation set lacks.",
        Query(f"sum by ({RESULT}) ({_of('drift_detected', 'aspect')})", NAME),
    )
    sizes = trend(
        "Size of the drift",
        "How far apart the clearest group's shares of production and of the evaluation set are. Chance makes some.",
        "percentunit",
        Query(_of("drift_size", "aspect"), NAME + " {{aspect}}"),
    )
    hard = trend(
        "Hard cases",
        "Conversations that missed on the primary metric, that their user disliked, or both.",
        "short",
        Query(_of("hard_cases", "cause"), NAME + " {{cause}}"),
    )
    feedback = trend(
        "Users' feedback",
        "The share of conversations that were rated, and the share of those that were disliked.",
        "percentunit",
        Query(f"{_of('feedback_disliked')} / {_of('feedback_rated')}", NAME + " disliked"),
        Query(f"{_of('feedback_rated')} / {_of('feedback_conversations')}", NAME + " rated"),
    )
    agreement = trend(
        "Agreement with users",
        "How often the primary metric orders two conversations as users did, with its 95% interval. 0.5 is chance.",
        "none",
        *(
            Query(by(RESULT, select(f"feedback_agreement{suffix}", FILTERS, 'primary="true"')), NAME + legend)
            for suffix, legend in (("", ""), ("_low", " low"), ("_high", " high"))
        ),
    )
    return board(
        "Production",
        "Drift from the evaluation set, hard cases, and users' feedback.",
        "30d",
        "score",
        FILTERS,
        [drifted.thresholds(colours("green", (1, "orange"))), sizes.min(0)],
        [
            hard.min(0),
            feedback.min(0),
            agreement.min(0).max(1).override_by_query("B", dashed("gray")).override_by_query("C", dashed("gray")),
        ],
    )


def _of(name: str, *labels: str) -> str:
    """Without the version, which each day's conversations change."""
    return by(", ".join([RESULT, *labels]), select(name, FILTERS))
