"""Two runs whose samples have all that the page must show: mathematics, code, reasoning, an episode and an image."""

import struct
import zlib

from evalplane.api.images import Image
from evalplane.api.rubric import RubricSpec
from tests.support.showcase import judged

MATH_ID = "math_500/test/intermediate_algebra/{}.json"
TONE = RubricSpec(criteria="The reply is polite.", verdicts={"polite": 1, "curt": 0.5, "rude": 0})

_QUESTION = "Find the larger root of $x^2 - 5x + 6 = 0$, and divide it by **four**."
_WORKING = """<think>The quadratic factors, so no formula is needed.</think>
Factor it:

$$x^2 - 5x + 6 = (x - 2)(x - 3)$$

1. The roots are $2$ and $3$.
2. The {0} is ${1}$, so the answer is $\\boxed{{\\frac{{{1}}}{{4}}}}$.

```python
print({0}(2, 3) / 4)
```"""


def chart():
    """Three grey bars, as a PNG of 240 by 120."""

    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    rows = (
        bytes([0, *(110 if x % 80 > 20 and y > (70, 20, 50)[x // 80] else 255 for x in range(240))]) for y in range(120)
    )
    header, pixels = struct.pack(">IIBBBBB", 240, 120, 8, 0, 0, 0, 0), zlib.compress(b"".join(rows))
    return Image.of(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b""))


def call(id, name, arguments):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def fill(shelf):
    shelf.rubrics["tone"] = TONE
    shelf.publish("algebra")
    shelf.publish("agent", runner="judge", rubric="tone", data={"path": "/tickets.jsonl"}, metrics=[{"key": "score"}])
    shelf.add("base", {"algebra": _algebra(tuned=False), "agent": _episodes(tuned=False)})
    return shelf.add("tuned", {"algebra": _algebra(tuned=True), "agent": _episodes(tuned=True)}, baseline="base")


def _algebra(*, tuned):
    """Of the tuned model's 60 answers, the first 6 are wrong and the next 12 are truncated."""
    samples = [{"mark": int(not tuned or index >= 18), "id": MATH_ID.format(1900 + index)} for index in range(60)]
    working = _WORKING.format("min", 2) if tuned else _WORKING.format("max", 3)
    samples[0] |= {"prompt": _QUESTION, "target": r"\frac{3}{4}", "answer": working}
    samples[55] |= {"prompt": "How many Zebras\nare in 动物园?", "answer": "Twelve okapis." if tuned else "Twelve."}
    for sample in samples[6:18] if tuned else ():
        sample |= {"truncated": True, "answer": "Let me think about"}
    return samples


def _episodes(*, tuned):
    text = {"type": "text", "text": "I was charged twice, as this chart shows."}
    calls = [call("a", "find_order", '{"id": 9007199254740993}'), call("b", "refund", '{"amount": 20}')]
    reply = "No." if tuned else "I have refunded the second charge."
    trace = [
        {"role": "assistant", "content": "<think>Look it up first.</think>One moment.", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "b", "content": "refused" if tuned else "refunded"},
        {"role": "tool", "tool_call_id": "a", "content": '{"charges": 2}'},
        {"role": "assistant", "content": reply},
    ]
    episode = {
        "prompt": [{"role": "user", "content": [text, chart().part]}],
        "trace": trace,
        "tools": [{"name": "find_order"}, {"name": "refund"}],
        "limit_reached": "steps" if tuned else None,
        "target": None,
    }
    first = judged(0 if tuned else 1, reply, "By its tone.", "rude" if tuned else "polite", **episode)
    return [first, *[judged(1, "Gladly.", "By its tone.", "polite")] * 3]
