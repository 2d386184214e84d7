"""`web.report` of 0.2.0, on a ReportContents."""

from collections.abc import Collection
from typing import cast

from evalplane.results.index import ResultsIndex
from evalplane.results.report_contents import choose_contents
from evalplane.web import page


def report_page(library: ResultsIndex, uids: Collection[str], settings: dict[str, object]) -> str:
    baseline, language = (cast(str | None, settings.get(name)) for name in ("baseline", "language"))
    return page.report_page(choose_contents(library.source, list(uids), baseline, everything=True), language)
