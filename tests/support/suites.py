"""A suite with a fake clock, and the test in the cluster's part."""

import dataclasses
from datetime import UTC, datetime, timedelta

from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.documents import validate
from evalplane.api.run import EvalRun
from evalplane.api.status import Condition, EvalRunStatus
from evalplane.api.suite import EvalSuiteSpec, EvalSuiteStatus
from evalplane.api.verdict import GateStatus, RuleResult
from evalplane.controller.suites.conditions import notices
from evalplane.controller.suites.decide import SETTLE_SECONDS, SuiteObservation, decide
from evalplane.controller.suites.observed import CachedSuite, SuiteRun
from tests.support.builders import NOON
from tests.support.cluster.gitops import flux

HOUR = 3600


def weights(step, **more):
    return {"source": f"pvc://checkpoints/{step}", **more}


def template(model=None, **more):
    return {"benchmarks": [{"name": "sums"}], **({"model": model} if model else {}), **more}


class World:
    def __init__(self, **spec):
        self.now, self.made, self.members, self.events, self.writes = NOON, [], {}, [], 0
        self.catalogue = {"sums": BenchmarkSpec(runner="sums", suites=["sums"])}
        self.rubrics = {}
        self.suite, self._spec = CachedSuite("team", "release", "suite-uid", 0, None, EvalSuiteStatus()), {}
        self.apply(**{"template": template(weights(1))} | spec)

    def apply(self, wait=SETTLE_SECONDS, **fields):
        self._spec |= fields
        self._change(spec=validate(EvalSuiteSpec, self._spec, "spec"), generation=self.suite.generation + 1)
        self.wait(wait)

    def request(self, value):
        self._change(request=value)
        self.wait()

    def wait(self, seconds=SETTLE_SECONDS):
        """Look now, and at each time until then that the decision asks for."""
        end = self.now + timedelta(seconds=seconds)
        while (again := self.look()) and again <= end.timestamp():
            assert again > self.now.timestamp()
            self.now = datetime.fromtimestamp(again, UTC)
        self.now = end

    def observe(self):
        return SuiteObservation(self.suite, list(self.members.values()), self.catalogue, None, self.rubrics)

    def decide(self, seen):
        return decide(seen, self.now)

    def look(self):
        while True:
            decision = self.decide(self.observe())
            if decision.create:
                self.made += decision.create
                self.members |= {body["metadata"]["name"]: member_of(body) for body in decision.create}
                continue
            if decision.status == self.suite.status and not decision.delete:
                return decision.again_at
            self.events += notices(self.suite.status, decision.status)
            self.writes += 1
            self._change(status=EvalSuiteStatus.model_validate(decision.status.document()))
            for member in decision.delete:
                del self.members[member.name]

    def finish(self, verdict="Passed", index=-1, missing=None, baseline=None):
        """With no verdict, the run itself fails."""
        reason, holds = f"Gate{verdict}" if verdict else "ModelCrashed", str(verdict == "Passed")
        ready = Condition(type="Ready", status=holds, reason=reason, message="The bar.", last_transition_time=self.now)
        rules = [RuleResult(rule=0, verdict=verdict or "Failed", message="", missing=missing)]
        status = EvalRunStatus(
            phase="Succeeded" if verdict else "Failed",
            verdict=verdict,
            conditions=[ready],
            gate=GateStatus(blocked=verdict != "Passed", rules=rules),
            finished_at=self.now,
            provenance=baseline and {"baseline": {"name": baseline, "uid": f"uid-{baseline}"}},
        )
        self.members[self.name(index)] = member_of(self.made[index], status)
        self.wait()

    def name(self, index):
        return self.made[index]["metadata"]["name"]

    @property
    def kept(self):
        return [index for index in range(len(self.made)) if self.name(index) in self.members]

    @property
    def reading(self):
        status = self.suite.status
        return flux({"metadata": {"generation": self.suite.generation}, "status": status.document()}), status.verdict

    @property
    def ready(self):
        return self.suite.status.ready

    def _change(self, **fields):
        self.suite = dataclasses.replace(self.suite, **fields)


def member_of(body, status=None):
    body = body | {"metadata": body["metadata"] | {"uid": f"uid-{body['metadata']['name']}"}}
    return SuiteRun.of(body, EvalRun.model_validate(body | {"status": status or {}}))
