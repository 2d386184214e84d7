"""Logs as one JSON object a line, with credentials masked."""

import json
import logging
from datetime import UTC, datetime

from evalplane.api.redaction import redact
from evalplane.planning.plan import RunKey


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": redact(record.getMessage()),
        }
        if isinstance(key := getattr(record, "key", None), RunKey):
            line |= key._asdict()
        line |= {name: str(getattr(record, name)) for name in ("run", "phase", "reason") if hasattr(record, name)}
        line |= getattr(record, "audit", {})
        if record.exc_info:
            line["exception"] = redact(self.formatException(record.exc_info))
        return json.dumps(line)


def configure(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    # Libraries stay at warnings: below that, kopf logs a line for every event.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("evalplane").setLevel(level.upper())
