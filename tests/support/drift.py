"""Real questions with known topics, and seeded trials of drift on them."""

import csv
import io
import tarfile
from collections import defaultdict
from functools import cache

import numpy as np

from evalplane.api.status import MetricResult
from evalplane.scoring.conversations import ScoredConversation
from evalplane.scoring.drift import find_drift
from tests.support import needs

RIGHT = MetricResult(key="right", name="right", value=0.5, primary=True, ratio=True)
PRODUCTION, NEW = 500, 75


@cache
def questions(corpus):
    """By subject. MMLU is in English, and C-Eval in Chinese."""
    archive, first_row, column = {"mmlu": ("mmlu/data.tar.gz", 0, 0), "ceval": ("ceval/ceval-exam.tar.gz", 1, 1)}[
        corpus
    ]
    found = defaultdict(list)
    with tarfile.open(needs.data(archive)) as files:
        for file in (each for each in files if each.name.endswith("_test.csv")):
            rows = list(csv.reader(io.StringIO(files.extractfile(file).read().decode())))[first_row:]
            found[file.name.rpartition("/")[2].removesuffix("_test.csv")] = [
                "\n".join(row[column : column + 5]) for row in rows
            ]
    return dict(sorted(found.items()))


def _draw(random, rows, count, prefix):
    """Each has a category and a score too, so that all four aspects are tested. Neither gives its subject away."""
    picked = [rows[index] for index in random.choice(len(rows), count, replace=False)]
    return [
        ScoredConversation(
            f"{prefix}/{index}", text, f"tier {random.integers(6)}", {"right": float(random.random() < 0.8)}, {}
        )
        for index, text in enumerate(picked)
    ]


def raises_false_alarm(corpus, seed, evaluation, production=PRODUCTION):
    """With one seed, two corpora get the same categories and scores, so their trials are not independent."""
    rows = [text for texts in questions(corpus).values() for text in texts]
    drawn = _draw(np.random.default_rng([0, seed]), rows, evaluation + production, "old")
    return find_drift(drawn[:evaluation], drawn[evaluation:], [RIGHT], "set").verdict == "Drifted"


def names_new_topic(corpus, seed, evaluation):
    """Each subject takes its turn as the new topic, among all the others. Most of a gap's examples must be of it."""
    random, subjects = np.random.default_rng([1, seed]), questions(corpus)
    new = list(subjects)[seed % len(subjects)]
    others = [text for subject, texts in subjects.items() if subject != new for text in texts]
    drawn = _draw(random, others, evaluation + PRODUCTION - NEW, "old") + _draw(random, subjects[new], NEW, "new")
    found = find_drift(drawn[:evaluation], drawn[evaluation:], [RIGHT], "set")
    topics = (gap.examples for gap in found.gaps if gap.aspect == "topics")
    return any(2 * sum(each.id.startswith("new/") for each in examples) > len(examples) for examples in topics)
