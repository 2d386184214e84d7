"""Agreement with users' feedback, and hard cases."""

import numpy as np
import pytest
from scipy.stats import mannwhitneyu, norm, somersd

from evalplane.api.errors import InputError
from evalplane.api.production import FeedbackSpec
from evalplane.scoring.conversations import ScoredConversation
from evalplane.scoring.feedback import count_hard_cases, measure_feedback
from tests.support.builders import a_result

THUMBS = FeedbackSpec(column="thumbs")


def rated(scores, cells):
    pairs = enumerate(zip(scores, cells, strict=True))
    return [ScoredConversation(str(index), "", None, {"m0": score}, {"thumbs": cell}) for index, (score, cell) in pairs]


def result(**metric):
    found = a_result()
    found.metrics[0] = found.primary.model_copy(update={"ratio": True} | metric)
    return found


def test_agreement_is_the_area_under_the_curve_and_for_stars_follows_somers_d():
    random = np.random.default_rng(0)
    stars = random.integers(1, 6, 200)
    scores = (stars + random.normal(size=200) * 2).round()
    [of_stars] = measure_feedback(rated(scores, stars), result(), THUMBS).metrics
    assert of_stars.value == pytest.approx((1 + somersd(stars, scores).statistic) / 2)
    up = stars > 2
    area = mannwhitneyu(scores[up], scores[~up]).statistic / up.sum() / (~up).sum()
    assert measure_feedback(rated(scores, up), result(), THUMBS).metrics[0].value == pytest.approx(area)
    assert measure_feedback(rated(-scores, up), result(direction="lower"), THUMBS).metrics[0].value == pytest.approx(
        area
    )


@pytest.mark.parametrize(
    ("ups", "downs", "shift", "passes"), [(100, 5, 2, True), (100, 100, 0, False), (200, 30, 1, False)]
)
def test_the_interval_holds_the_truth_95_times_in_100(ups, downs, shift, passes):
    random, thumbs = np.random.default_rng(0), np.array([1] * ups + [0] * downs)
    truth = (1 + norm.cdf(shift - 1) - norm.cdf(-1)) / 2 if passes else norm.cdf(shift / 2**0.5)
    held = []
    for _ in range(1000):
        scores = random.normal(size=len(thumbs)) + shift * thumbs
        [found] = measure_feedback(rated((scores > 1) * 1.0 if passes else scores, thumbs), result(), THUMBS).metrics
        held.append(found.low <= truth <= found.high)
    print(f"Held: {np.mean(held)}; the last is {found.low:.2f} to {found.high:.2f}")
    assert np.mean(held) >= 0.93
    assert found.high - found.low < 0.6


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("up", "down"),
        (" Thumbs Up", "THUMBS_DOWN"),
        ("👍🏽", "👎️"),
        (True, False),
        ("+1", "-1"),
        (5, 2.0),
        ("赞", "踩"),
    ],
)
def test_feedback_as_applications_write_it(good, bad):
    conversations = rated([1, 1, 0, 0, 1, 0, 0], [good, good, bad, bad, bad, None, ""])
    found = measure_feedback(conversations, result(), THUMBS)
    assert (found.conversations, found.rated, found.disliked) == (7, 5, 3)
    assert found.metrics[0].value == pytest.approx(5 / 6)
    assert count_hard_cases(conversations, result(), THUMBS).document() == {"failed": 2, "disliked": 1, "both": 2}


def test_another_scale_has_dislikes_only_with_a_bound_and_a_column_may_be_nested():
    conversations = rated([0, 1, 1], [{"nps": 3}, {"nps": 6}, {"nps": 10}])
    assert measure_feedback(conversations, result(), FeedbackSpec(column="thumbs.nps")).disliked is None
    assert measure_feedback(conversations, result(), FeedbackSpec(column="thumbs.nps", bad_below=7)).disliked == 2


def test_feedback_that_is_all_the_same_gives_no_agreement():
    assert measure_feedback(rated([0, 1], ["up", "up"]), result(), THUMBS).metrics == []


@pytest.mark.parametrize(
    ("column", "cells", "message"),
    [
        ("thumb", ["up"], "No sample has feedback in the column 'thumb'.*thumbs"),
        ("thumbs", ["up", "so slow"], "'thumbs' is 'so slow' in 1"),
        ("thumbs", ["inf"], "is 'inf' in 0"),
        ("thumbs", range(102), "102 different values"),
    ],
)
def test_a_column_that_is_not_feedback_is_refused(column, cells, message):
    with pytest.raises(InputError, match=message):
        measure_feedback(rated([1] * len(cells), cells), result(), FeedbackSpec(column=column))
