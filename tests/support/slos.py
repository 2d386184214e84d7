"""EvalSLOs, and runs that ended some time ago."""

import uuid
from datetime import timedelta

from evalplane.api.base import SUITE_LABEL, now
from evalplane.api.run import EvalRun
from evalplane.api.status import EvalRunStatus, Failure, Phase
from tests.support.builders import a_result

GOOD, BAD = 0.9, 0.5


def evalslo(name="maths", **spec):
    spec = {"selector": {"model": "chat", "benchmark": "gsm8k"}, "threshold": 0.8, "objective": 0.9} | spec
    return {"apiVersion": "evalplane.dev/v1alpha1", "kind": "EvalSLO", "metadata": {"name": name}, "spec": spec}


def ended(score=GOOD, ago=0, *, namespace="default", suite=None, model="chat", benchmarks=("gsm8k",), **spec):
    """A run that ended `ago` seconds ago with this score on each benchmark, or that failed if it is a reason."""
    failure = Failure(reason=score, message="It broke.") if isinstance(score, str) else None
    uid, at = str(uuid.uuid4()), now() - timedelta(seconds=ago)
    labels = {SUITE_LABEL: suite} if suite else None
    endpoint = {"url": "http://llm.test/v1", "model": model}
    return EvalRun(
        metadata={"name": f"run-{uid}", "uid": uid, "namespace": namespace, "creationTimestamp": at, "labels": labels},
        spec={"model": {"endpoint": endpoint}, "benchmarks": [{"name": name} for name in benchmarks], **spec},
        status=EvalRunStatus(
            phase=Phase.FAILED if failure else Phase.SUCCEEDED,
            model=model,
            failure=failure,
            finished_at=at,
            results=[] if failure else [a_result(name, score) for name in benchmarks],
        ),
    )
