"""Text that a spreadsheet would run as a formula, and the apostrophe that keeps it text."""

import re

ESCAPED = "formulas_escaped"
"""A column that marks the rows of a CSV file which were given apostrophes, so that they are read without."""

# In some countries a spreadsheet also starts a new field at a semicolon.
_FORMULA = re.compile(r"(^|;)(?=['\s\"]*[-=+@＝＋－＠])")
_WITH_APOSTROPHE = re.compile(r"(^|;)'(?=['\s\"]*[-=+@＝＋－＠])")


def no_formula(text: str) -> str:
    return _FORMULA.sub(r"\1'", text)


def as_written(text: str) -> str:
    """What `no_formula` was given."""
    return _WITH_APOSTROPHE.sub(r"\1", text)
