"""How a view gets its data. The server answers a route when asked, and a report holds the answers that it will need."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from urllib.parse import quote

from evalplane.api.base import Record
from evalplane.results.index import ResultsIndex


@dataclass(frozen=True)
class Visit:
    """All that a route knows of a request, beside the parts of its path."""

    results: ResultsIndex
    viewer: str | None = None
    """Who asks. Nobody does for a report."""
    query: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""


@dataclass(frozen=True)
class Route:
    path: str
    """Below /api/, such as `results/{benchmark}/{uid}`."""
    read: Callable[..., Record]
    """Takes the Visit, and each part of the path by its name, as text."""
    live: bool = False
    """Whether the runs are listed again first. Otherwise they are only when one is not found."""
    writes: bool = False
    """Whether it is a POST, whose body is JSON."""

    def address(self, **parts: object) -> str:
        return self.path.format_map({name: quote(str(part), safe="") for name, part in parts.items()})

    def filled(self, visit: Visit, **parts: object) -> tuple[str, Record]:
        """A document for a report, under the address at which the server would give it."""
        return self.address(**parts), self.read(visit, **{name: str(part) for name, part in parts.items()})


@dataclass(frozen=True)
class Report:
    visit: Visit
    """Its results are all that the file may tell of."""
    uids: Collection[str]
    """The runs whose samples it holds."""
    baseline: str | None = None
    """The model that it opens with."""
