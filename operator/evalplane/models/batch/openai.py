"""OpenAI's batch routes."""

import json

import aiohttp

from evalplane.models.batch.api import CLOCK_SKEW_SECONDS, BatchApi, BatchLine, EndedBatch
from evalplane.models.providers.translating import Json
from evalplane.planning.protocol import SubmittedBatch


class OpenAIBatches(BatchApi):
    def line(self, request_id: str, route: str, body: Json) -> Json:
        return {"custom_id": request_id, "method": "POST", "url": f"/v1/{route}", "body": body}

    async def submit(self, batch: SubmittedBatch, route: str, lines: list[bytes]) -> str:
        form = aiohttp.FormData({"purpose": "batch"})
        form.add_field("file", b"\n".join(lines) + b"\n", filename=f"evalplane-{batch.name}.jsonl")
        body = {
            "input_file_id": json.loads(await self._send("files", form))["id"],
            "endpoint": f"/v1/{route}",
            "completion_window": "24h",
            "metadata": {"evalplane": batch.name},
        }
        return str((await self._post("batches", json.dumps(body).encode()))["id"])

    async def find(self, batch: SubmittedBatch) -> list[str]:
        async for each in self._newest_first("batches", "after"):
            if (each.get("metadata") or {}).get("evalplane") == batch.name:
                return [each["id"]]
            if each["created_at"] < batch.created_at.timestamp() - CLOCK_SKEW_SECONDS:
                break
        return []

    async def results(self, batch_id: str) -> EndedBatch | None:
        batch = await self._get(f"batches/{batch_id}")
        if (status := batch["status"]) not in ("completed", "expired", "cancelled", "failed"):
            return None
        lines = {
            row["custom_id"]: BatchLine(row["response"]["status_code"], row["response"]["body"])
            for file_id in filter(None, (batch.get("output_file_id"), batch.get("error_file_id")))
            for row in await self._rows(f"files/{file_id}/content")
            if row.get("response")
        }
        errors = (batch.get("errors") or {}).get("data") or [{}]
        problems = {"cancelled": "was cancelled", "failed": f"failed: {errors[0].get('message') or 'no reason given'}"}
        return EndedBatch(lines, problems.get(status))
