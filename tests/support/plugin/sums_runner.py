"""A third-party runner, found by its entry point. It starts at once, which suits tests of the frame around it.

It asks for n + n, `limit` times. The suite `raises` fails while scoring, `slow` takes SUMS_SCORING_SECONDS over it,
and `twins` asks each question twice.
"""

import os
import time

from evalplane.api.answers import Answer, Generate, Question
from evalplane.api.samples import Sample
from evalplane.runners.contract import Description, Score


class Sums:
    def __init__(self, workspace):
        self.suite = workspace.spec.suites[0]
        self.count = workspace.spec.limit or 20
        self.repeats = workspace.generation.repeats or 1
        self.marks = []
        self.description = Description(
            "sums 1",
            {"suite": self.suite},
            self.count * self.repeats,
            ["right"],
            repeats=self.repeats,
            streams=self.suite != "slow",
            mean_keys=["right"],
            takes_rounds=True,
        )

    def samples(self, model):
        items = [(index, repeat) for index in range(self.count) for repeat in range(self.repeats)]
        numbers = [index // 2 if self.suite == "twins" else index for index, _ in items]
        questions = [
            Question(Generate(f"{self.suite}: {n} + {n} =", max_tokens=64), f"{self.suite}/{index}", repeat)
            for n, (index, repeat) in zip(numbers, items, strict=True)
        ]
        for position, reply in model.ask(questions):
            question, target = questions[position], str(2 * numbers[position])
            fields = {"id": question.sample, "repeat": question.repeat, "prompt": question.request.prompt}
            if isinstance(reply, Answer):
                self.marks.append(float(reply.final_text.strip() == target))
                fields |= {"answer": reply.text, "scores": {"right": self.marks[-1]}}
            yield Sample.of([reply], target=target, category="odd" if numbers[position] % 2 else "even", **fields)

    def scores(self):
        if self.suite == "raises":
            raise ZeroDivisionError("the scorer broke")
        if self.suite == "slow":
            time.sleep(float(os.environ["SUMS_SCORING_SECONDS"]))
        return {"right": Score(sum(self.marks) / len(self.marks))}
