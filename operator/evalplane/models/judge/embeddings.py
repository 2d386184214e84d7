"""Cosines between texts, from an OpenAI-compatible embeddings service."""

import json
import math
from collections.abc import Sequence

from pydantic import BaseModel, FiniteFloat

from evalplane.api.errors import Fault, Reason
from evalplane.api.judge import EmbeddingsSpec
from evalplane.models.client import ClientConfig, ModelClient
from evalplane.models.client.failures import (
    FailureKind,
    RejectedError,
    RejectionCause,
    RequestFailedError,
    RetryableError,
)
from evalplane.models.client.replies import ResponseBody
from evalplane.models.judge.provider import JudgeError

CONCURRENCY = 8
PATIENCE_SECONDS = 120


class _Vector(BaseModel):
    index: int = 0
    embedding: list[FiniteFloat]


class _Reply(ResponseBody):
    data: list[_Vector]


class Embedder:
    def __init__(self, spec: EmbeddingsSpec, key: str | None) -> None:
        self._config = ClientConfig(
            spec.model, key, max_concurrency=CONCURRENCY, timeout=PATIENCE_SECONDS, options=spec
        )
        client = ModelClient(self._config)
        client.set_servers([spec.endpoint])
        self._client = client.open()

    async def cosines(self, text: str, others: Sequence[str]) -> list[float]:
        first, *rest = await self._embed([text, *others])
        lengths = [math.hypot(*vector) for vector in (first, *rest)]
        if not all(lengths) or any(len(vector) != len(first) for vector in rest):
            raise JudgeError("The embeddings service gave an empty vector, or vectors of several sizes.")
        products = (math.fsum(a * b for a, b in zip(first, vector, strict=True)) for vector in rest)
        return [product / (lengths[0] * length) for product, length in zip(products, lengths[1:], strict=True)]

    async def close(self) -> None:
        await self._client.close()

    async def _embed(self, texts: list[str]) -> list[list[float]]:
        def check(reply: _Reply) -> None:
            if len(reply.data) != len(texts):
                raise RetryableError(FailureKind.FAILED, "the reply lacks a vector for each text")

        body = json.dumps(self._config.with_extra_body({"model": self._config.model, "input": texts})).encode()
        try:
            reply, _ = await self._client.sender.exchange("embeddings", body, 1, _Reply, check)
        except RejectedError as refusal:
            about_texts = refusal.cause in (RejectionCause.FILTERED, RejectionCause.OVER_TOKEN_RATE)
            if about_texts or (refusal.status in (400, 413, 422) and not refusal.cause):
                raise JudgeError(f"The embeddings service refuses these texts: {refusal}") from None
            problem = f"{refusal.url} answered {refusal.status}" if refusal.cause is RejectionCause.BAD_KEY else refusal
            raise Fault(Reason.JUDGE_FAILED, f"{problem}. Check judge.embeddings.") from None
        except RequestFailedError as failure:
            raise JudgeError(f"{failure}. Check judge.embeddings.") from None
        except Fault as fault:
            raise Fault(Reason.JUDGE_FAILED, f"judge.embeddings: {fault.message}") from None
        return [vector.embedding for vector in sorted(reply.data, key=lambda vector: vector.index)]
