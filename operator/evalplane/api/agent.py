"""How the judge and safety runners answer a model's tool calls, and when an episode ends."""

from pydantic import Field

from evalplane.api.base import Duration, LongStr, Spec

MAX_STEPS = 20
MAX_TURNS = 10
TOOL_TIMEOUT = "5m"


class AgentSettings(Spec):
    """For rows with tools or a simulated user. Only the fields that are named override the benchmark's own."""

    tools: list[LongStr] | None = Field(None, max_length=64)
    """Functions among the benchmark's files: tools.py for all its public ones, or tools.py:fn. Needs runsCode."""
    max_steps: int | None = Field(None, ge=1, le=1000)
    """How often the model is asked for one message of the user's. By default 20."""
    max_turns: int | None = Field(None, ge=1, le=1000)
    """How many messages a simulated user sends at most. By default 10."""
    tool_timeout: Duration | None = None
    """How long one call of a function may take. By default 5m."""
