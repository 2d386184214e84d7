"""The seconds that a Retry-After header asks a client to wait."""

import email.utils
import math
import time
from contextlib import suppress
from datetime import UTC


def retry_after(header: str) -> float | None:
    with suppress(ValueError):
        return max(0.0, seconds) if math.isfinite(seconds := float(header)) else None
    with suppress(ValueError):
        date = email.utils.parsedate_to_datetime(header)
        return max(0.0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time())
    return None
