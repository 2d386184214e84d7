"""SimpleQA's questions, as a file of rows for the judge runner."""

import ast
import json

from evalplane.api.data import DataSource
from evalplane.data.download import DataFolders
from evalplane.data.sources import read_source
from evalplane.data.upstream import SIMPLEQA, UpstreamReader

SUITE = "openai-simpleqa"
QUESTION = "problem"


def source(workspace: DataFolders, recorded: DataSource | None) -> DataSource | None:
    """None for recorded answers that come with their own questions and targets, as a translation's do."""
    if recorded and {QUESTION, "target"} <= set(read_source(recorded, workspace, (QUESTION, "target")).columns()):
        return None
    if not (path := workspace.scratch / f"{SUITE}.jsonl").exists():
        rows = (
            {"id": n, QUESTION: row[QUESTION], "reference": row["answer"], "category": _topic(row["metadata"])}
            for n, row in enumerate(UpstreamReader.of(SIMPLEQA, workspace).rows("", "test"))
        )
        path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return DataSource(path=str(path))


def _topic(metadata: str) -> str:
    return str(ast.literal_eval(metadata)["topic"])
