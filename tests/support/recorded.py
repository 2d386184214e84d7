"""Recorded answers in the public data, which keeps them compressed."""

import json
import lzma

from tests.support import needs


def rows_of(name):
    return [json.loads(line) for line in lzma.decompress(needs.data(name).read_bytes()).split(b"\n") if line]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
