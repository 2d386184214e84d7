"""Writes the dashboards into the chart."""

import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from dashboards import engineer, executive, operator, product, production

FOLDER = Path(__file__).parents[1] / "charts/evalplane/files/dashboards"


def generate() -> dict[Path, str]:
    boards = (each.build().build() for each in (executive, product, production, engineer, operator))
    return {FOLDER / f"{b.uid}.json": json.dumps(b, cls=JSONEncoder, indent=2, sort_keys=True) + "\n" for b in boards}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in generate().items():
        path.write_text(text)
