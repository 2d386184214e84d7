"""One result in full, its samples and their images. A report holds as many of those as fit."""

import logging
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence

from evalplane.api.base import Record
from evalplane.api.errors import InputError
from evalplane.api.images import STORED, Image, image_urls
from evalplane.results.matrix.changes import every_score
from evalplane.results.matrix.detail import CellDetail, SamplePage
from evalplane.results.reader import ImageSource
from evalplane.results.reading_order import reading_order
from evalplane.web.blocks import data_block
from evalplane.web.route import Report, Route, Visit

log = logging.getLogger(__name__)

REPORT_BYTES = 16_000_000
"""For scores, texts and images. The page and the comparisons come on top, and the whole should go by e-mail."""

_HELD_A_PAGE = 250
"""Enough problems for a page to be worth compressing."""

Document = tuple[str, Record]


class HeldProblems(Record):
    """Those whose text a report has: the ids on each of its pages of samples."""

    pages: list[list[str]]


def _page(visit: Visit, benchmark: str, uid: str, page: str) -> Record:
    if not (page.isdecimal() and len(page) < 10):
        raise InputError(f"{page!r} is not the number of a page.")
    return visit.results.page(benchmark, uid, int(page))


def _detail(visit: Visit, benchmark: str, uid: str, metric: str | None = None) -> Record:
    return visit.results.detail(benchmark, uid, metric)


def _search(visit: Visit, benchmark: str, uid: str) -> Record:
    return visit.results.samples(benchmark, uid).search(visit.query.get("q", ""))


def _image(visit: Visit, name: str) -> Record:
    if image := _stored_image(visit, visit.query.get("run", ""), name):
        return image
    raise InputError("The store no longer has this image.")


def _stored_image(visit: Visit, uid: str, name: str) -> Image | None:
    source = visit.results.source
    return source.image(visit.results.run(uid), name) if isinstance(source, ImageSource) else None


DETAIL = Route("results/{benchmark}/{uid}", _detail)
DETAIL_ON = Route("results/{benchmark}/{uid}/metrics/{metric}", _detail)
PAGE = Route("results/{benchmark}/{uid}/samples/{page}", _page)
IMAGE = Route("images/{name}", _image)
ROUTES = (DETAIL, DETAIL_ON, PAGE, IMAGE, Route("results/{benchmark}/{uid}/search", _search))


def in_report(report: Report) -> Iterator[Document]:
    results, room = report.visit.results, REPORT_BYTES
    runs_of: dict[str, list[str]] = defaultdict(list)
    sizes: Counter[str] = Counter()
    for name, score in every_score(results.matrix):
        if score.uid in report.uids:
            runs_of[name].append(score.uid)
            sizes[name] += score.samples or 0
    for name, uids in runs_of.items():
        for document in (document for uid in uids for document in _details(report.visit, name, uid)):
            room -= _size(document)
            yield document
    # Each benchmark has an equal share of the room that is left, and the smallest go first and pass theirs on.
    images: set[str] = set()
    for done, name in enumerate(sorted(sizes, key=sizes.__getitem__)):
        texts = _Texts(report.visit, name, runs_of[name], images)
        room -= texts.fill(max(room, 0) // (len(sizes) - done))
        yield from texts.documents


def _details(visit: Visit, benchmark: str, uid: str) -> Iterator[Document]:
    yield DETAIL.filled(visit, benchmark=benchmark, uid=uid)
    if len(metrics := visit.results.detail(benchmark, uid).metrics) > 1:
        yield from (DETAIL_ON.filled(visit, benchmark=benchmark, uid=uid, metric=each.name) for each in metrics)


class _Texts:
    """The samples of one benchmark that a report holds. Its runs hold the same problems, to be read side by side."""

    def __init__(self, visit: Visit, benchmark: str, uids: Sequence[str], images: set[str]) -> None:
        """`images` are the names of those that the report has already, and is added to."""
        self._visit, self._benchmark, self._images = visit, benchmark, images
        self._samples = {uid: visit.results.samples(benchmark, uid) for uid in uids}
        self._held: dict[str, list[list[str]]] = {uid: [] for uid in uids}
        self.documents: list[Document] = []

    def fill(self, room: int) -> int:
        """Returns the bytes taken."""
        order = reading_order([each.sheet for each in self._samples.values()], self._details())
        waiting = deque(order[start : start + _HELD_A_PAGE] for start in range(0, len(order), _HELD_A_PAGE))
        taken = 0
        while waiting:
            ids = waiting.popleft()
            pages, images = self._pages(ids)
            if taken + (size := sum(map(_size, [*pages.values(), *images.values()]))) <= room:
                taken += size
                self.documents += [*pages.values(), *images.values()]
                self._images.update(images)
                for uid in pages:
                    self._held[uid].append([id for id in ids if id in self._samples[uid].problems])
            elif len(ids) > 1:  # Long episodes or large images: fewer may still fit.
                waiting = deque([ids[: len(ids) // 2], ids[len(ids) // 2 :]])
            else:
                break
        for uid, held in self._held.items():
            address = DETAIL.address(benchmark=self._benchmark, uid=uid)
            self.documents.append(document := (f"{address}/held", HeldProblems(pages=held)))
            taken += _size(document)
            if (count := sum(map(len, held))) < (total := len(self._samples[uid].problems)):
                name = self._visit.results.run(uid).metadata.name
                what = f"{name}: the file has the text of {count:,} of the {total:,} problems of {self._benchmark}"
                log.warning("%s, and the scores of all. `evalplane ui` shows the rest.", what)
        return taken

    def _details(self) -> list[CellDetail]:
        return [self._visit.results.detail(self._benchmark, uid) for uid in self._samples]

    def _pages(self, ids: Sequence[str]) -> tuple[dict[str, Document], dict[str, Document]]:
        """A page for each run that has one of these problems, and by name the images that those add."""
        pages: dict[str, Document] = {}
        images: dict[str, Document] = {}
        for uid, samples in self._samples.items():
            if (page := samples.page_of(id for id in ids if id in samples.problems)).samples:
                pages[uid] = PAGE.address(benchmark=self._benchmark, uid=uid, page=len(self._held[uid])), page
            for name in sorted(_image_names(page) - self._images - images.keys()):
                if image := _stored_image(self._visit, uid, name):
                    images[name] = IMAGE.address(name=name), image
        return pages, images


def _image_names(page: SamplePage) -> set[str]:
    urls = (
        url for sample in page.samples for messages in (sample.prompt, sample.trace) for url in image_urls(messages)
    )
    return {url.removeprefix(STORED) for url in urls if url.startswith(STORED)}


def _size(document: Document) -> int:
    return len(data_block(document[0], document[1].encode()).encode())
