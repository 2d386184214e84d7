"""What a service is told beside the prompt: a row's columns, and which session a turn belongs to."""

from typing import Any

from evalplane.api.answers import Answer, Reply, ServiceContext
from evalplane.api.base import digest
from evalplane.api.errors import suggest
from evalplane.api.service import SESSION, ServiceSpec
from evalplane.data.table import bad_data, plain
from evalplane.runners.judge.items import Item


class ServiceContexts:
    """A session is begun by its first request, and its id is stored with each answer. So a conversation that goes on
    from stored answers goes on in the session that gave them, and no two runs ever begin the same one.
    """

    def __init__(self, service: ServiceSpec | None) -> None:
        self._columns = service.columns if service else []
        self._has_sessions = bool(service and SESSION in service.placeholders)
        self._sessions: dict[tuple[str, int], str] = {}

    def of(self, item: Item, repeat: int) -> ServiceContext | None:
        """None for a service that uses neither, whose requests keep their keys."""
        if not (self._columns or self._has_sessions):
            return None
        row = {plain(name): cell for name, cell in item.columns.items()}
        context: ServiceContext = {"row": {name: self._cell(item, row, name) for name in self._columns}}
        if self._has_sessions:
            # A session remembers, so two conversations that only start alike must not share their first answer.
            turns = item.rows.options.columns.get("turns", "turns") if item.rows else "turns"
            context["conversation"] = digest([item.problem, row.get(plain(turns))])
            if session := self._sessions.get((item.problem, repeat)):
                context["session"] = session
        return context

    def note(self, item: Item, repeat: int, reply: Reply) -> None:
        if isinstance(reply, Answer) and reply.session:
            self._sessions[item.problem, repeat] = reply.session

    def _cell(self, item: Item, row: dict[str, Any], name: str) -> Any:
        """An empty cell is no text."""
        if plain(name) not in row and item.rows and plain(name) not in map(plain, item.rows.present):
            hint = suggest(name, item.rows.present, 20)
            raise bad_data(item.rows.origin, f"it has no column {name!r}, which model.service names.{hint}")
        return "" if (cell := row.get(plain(name))) is None else cell
