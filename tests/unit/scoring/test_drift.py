"""Drift's arithmetic, and its error rates on real questions."""

import numpy as np
import pytest
from scipy.stats import binomtest, fisher_exact

from evalplane.api.samples import Sample
from evalplane.scoring.conversations import ScoredConversation, conversations_of
from evalplane.scoring.drift import find_drift
from evalplane.scoring.topics import words_and_terms
from tests.support.drift import RIGHT, names_new_topic, questions, raises_false_alarm


def some(count, text="Where is my order?", category=None, right=1.0):
    return [ScoredConversation(f"{category}/{index}", text, category, {"right": right}, {}) for index in range(count)]


def drift(evaluation, production, **settings):
    found = find_drift(evaluation, production, [RIGHT], "set", **settings)
    return found, {check.aspect: check for check in found.checks}


def test_a_new_category_has_fishers_p_value_times_the_groups_and_spellings_are_one():
    runs = some(100, category="Orders"), some(80, category="orders ") + some(20, category="Refunds")
    found, checks = drift(*runs)
    one_sided = fisher_exact([[20, 80], [0, 100]], "greater").pvalue
    assert checks["categories"].p_value == pytest.approx(2 * one_sided * 2)
    assert [(gap.name, gap.production, gap.evaluation) for gap in found.gaps] == [("Refunds", 0.2, 0)]
    assert drift(*runs, share=0.5)[1]["categories"].p_value == pytest.approx(8 * one_sided)


def test_longer_prompts_and_lower_scores_are_named():
    found, _ = drift(some(100), some(70) + some(30, "Where is my order? " * 9, right=0.0))
    gaps = {gap.aspect: (gap.name, gap.production) for gap in found.gaps}
    assert (gaps["lengths"], gaps["scores"]) == (("above 18 characters", 0.3), ("right up to 0", 0.3))


def test_what_only_the_set_has_is_drift_and_no_gap():
    found, checks = drift(some(70, category="a") + some(30, category="b"), some(100, category="a"))
    assert (found.verdict, checks["categories"].size, found.gaps) == ("Drifted", pytest.approx(0.3), [])


def test_a_sure_difference_of_two_points_is_no_drift():
    found, checks = drift(some(9700) + some(300, right=0.0), some(9500) + some(500, right=0.0))
    assert checks["scores"].p_value < 1e-6
    assert found.verdict == "NoDriftFound"


@pytest.mark.parametrize("texts", [["a"], ["", ""], ["1 + 1", "2 + 2", "🙂"], ["one two", "three four"] * 5])
def test_a_handful_of_any_texts_gives_no_assurance(texts):
    run = [ScoredConversation(str(index), text, None, {}, {}) for index, text in enumerate(texts)]
    assert drift(run, run)[0].verdict == "TooFewSamples"


def test_copies_of_a_few_texts_are_no_drift():
    run = some(300, "hello there") + some(200, "thanks a lot") + some(100, "where is it")
    found, checks = drift(run, run)
    assert (found.verdict, checks["topics"].p_value) == ("NoDriftFound", 1)


def test_no_word_of_the_set_is_shown_nor_without_quotes_of_production():
    usual = [each for word in ("parcel", "login", "invoice") for each in some(40, f"my {word}")]
    extra = some(40, "secret recipe")
    assert "secret" in drift(usual, usual + extra)[0].gaps[-1].name
    for found, checks in (drift(usual + extra, usual), drift(usual, usual + extra, quotes=False)):
        assert checks["topics"].drifted
        assert b"secret" not in found.encode()


def test_chinese_has_words_without_spaces():
    words, terms = words_and_terms("我的ＩＰｈｏｎｅ退款, refunded")
    assert words == {"我的", "iphone", "退款", "refunded"}
    assert terms == {"我", "的", "退", "款", "我的", "退款", "iphone", "refund"}


def test_turns_and_repeats_are_one_conversation_of_the_users_words_alone():
    first = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": [{"type": "text", "text": "Hi"}]}]
    second = [*first, {"role": "assistant", "content": "Yes?"}, {"role": "user", "content": "Bye"}]
    samples = [
        Sample(id="s/a/1", prompt=first, scores={"m": 1}),
        Sample(id="s/a/2", prompt=second, scores={"m": 0}),
        Sample(id="s/code/1", prompt="def f", scores={"m": 1}),
        Sample(id="s/code/2", prompt="def g", scores={"m": 1}),
        Sample(id="s/code/2", prompt="def g", repeat=1, scores={"m": 0}),
    ]
    found = [(each.id, each.text, each.scores["m"]) for each in conversations_of(reversed(samples))]
    assert found == [("s/a/2", "Hi\nBye", 0.5), ("s/code/1", "def f", 1), ("s/code/2", "def g", 0.5)]


@pytest.mark.data
@pytest.mark.parametrize(
    ("corpus", "subject", "word"), [("mmlu", "astronomy", "earth"), ("ceval", "tax_accountant", "税")]
)
def test_a_topic_is_named_by_its_words(corpus, subject, word):
    random, subjects = np.random.default_rng(0), questions(corpus)
    others = [text for name, texts in subjects.items() if name != subject for text in texts]
    texts = [others[index] for index in random.permutation(len(others))[:640]] + subjects[subject][:60]
    run = [ScoredConversation(str(index), text, None, {}, {}) for index, text in enumerate(texts)]
    gap = next(gap for gap in drift(run[:350], run[350:])[0].gaps if gap.aspect == "topics")
    assert word in gap.name
    assert [int(example.id) >= 640 for example in gap.examples] == [True] * 3


@pytest.mark.data
@pytest.mark.parametrize("corpus", ["mmlu", "ceval"])
def test_a_few_trials(corpus):
    assert sum(raises_false_alarm(corpus, seed, 200) for seed in range(3)) <= 1
    assert sum(names_new_topic(corpus, seed, 500) for seed in range(4)) >= 3


@pytest.mark.slow
@pytest.mark.data
def test_a_false_alarm_comes_at_most_one_time_in_twenty():
    sizes = [(500, 500)] * 100 + [(100, 200)] * 700
    alarms = [raises_false_alarm(("mmlu", "ceval")[seed % 2], seed, *its) for seed, its in enumerate(sizes, 1000)]
    print(f"False alarms: {sum(alarms)} of {len(alarms)}; {sum(alarms[:100])} in the large trials")
    assert binomtest(sum(alarms), len(alarms), 0.05, "less").pvalue < 0.05


@pytest.mark.slow
@pytest.mark.data
def test_a_new_topic_is_named_at_least_nine_times_in_ten():
    named = []
    for corpus in ("mmlu", "ceval"):
        its = [names_new_topic(corpus, seed, 500) for seed in range(4 * len(questions(corpus)))]
        print(f"{corpus}: named {sum(its)} of {len(its)}")
        assert np.mean(its) >= 0.9
        named += its
    assert binomtest(sum(named), len(named), 0.9, "greater").pvalue < 0.05
