"""Anthropic's batch routes."""

from datetime import datetime

from evalplane.models.batch.api import CLOCK_SKEW_SECONDS, BatchApi, BatchLine, EndedBatch
from evalplane.models.providers.translating import Json
from evalplane.planning.protocol import SubmittedBatch

_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
}
"""Of the errors that another batch would meet again."""


class AnthropicBatches(BatchApi):
    def line(self, request_id: str, route: str, body: Json) -> Json:
        return {"custom_id": request_id, "params": body}

    async def submit(self, batch: SubmittedBatch, route: str, lines: list[bytes]) -> str:
        return str((await self._post("messages/batches", b'{"requests":[%s]}' % b",".join(lines)))["id"])

    async def find(self, batch: SubmittedBatch) -> list[str]:
        """A batch takes no label, so any of its size and time may be it. The ids of its results then tell."""
        found = []
        async for each in self._newest_first("messages/batches", "after_id"):
            if (batch.created_at - datetime.fromisoformat(each["created_at"])).total_seconds() > CLOCK_SKEW_SECONDS:
                break
            if sum(each["request_counts"].values()) == len(batch.keys):
                found.append(each["id"])
        return found

    async def results(self, batch_id: str) -> EndedBatch | None:
        batch = await self._get(f"messages/batches/{batch_id}")
        if batch["processing_status"] != "ended":
            return None
        lines = {}
        # Not from its results_url: the key goes only to the address that the user named.
        for row in await self._rows(f"messages/batches/{batch_id}/results"):
            match row["result"]:
                case {"type": "succeeded", "message": message}:
                    lines[row["custom_id"]] = BatchLine(200, message)
                case {"type": "errored", "error": error}:
                    lines[row["custom_id"]] = BatchLine(_STATUSES.get(error["error"]["type"], 500), error)
        return EndedBatch(lines, "was cancelled" if batch.get("cancel_initiated_at") else None)
