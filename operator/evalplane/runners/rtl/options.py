"""The runner's own flags, from extraArgs."""

import argparse
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from evalplane.api.errors import suggest
from evalplane.runners.flags import FlagParser

ICARUS_VERSIONS = (12, 13)


@dataclass(frozen=True)
class Options:
    problems: Sequence[str] = ()
    """Shell patterns for the problems to keep."""
    timeout: int | None = None
    pass_at: Sequence[int] = (5, 10)
    pass_pattern: str | None = None
    icarus: int | None = None
    compile: Sequence[str] = ()
    simulate: Sequence[str] = ()
    simulator_version: Sequence[str] = ()
    prompt_characters: int = 12_000


def _count(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("write a whole number above zero")
    return int(text)


def _command(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error).lower()) from None


def parse_options(arguments: Sequence[str]) -> Options:
    parser = FlagParser(add_help=False, allow_abbrev=False, argument_default=argparse.SUPPRESS)
    actions = [
        parser.add_argument("--problems", type=lambda text: [part.strip() for part in text.split(",")]),
        parser.add_argument("--timeout", type=_count),
        parser.add_argument("--pass-at", type=lambda text: sorted(set(map(_count, text.split(","))))),
        parser.add_argument("--pass-pattern"),
        parser.add_argument("--icarus", type=int, choices=ICARUS_VERSIONS),
        parser.add_argument("--compile", type=_command),
        parser.add_argument("--simulate", type=_command),
        parser.add_argument("--simulator-version", type=_command),
        parser.add_argument("--prompt-characters", type=_count),
    ]
    found, unknown = parser.parse_known_args(arguments)
    if unknown:
        flags = [action.option_strings[0] for action in actions]
        parser.error(f"the rtl runner has no flag {unknown[0]!r}.{suggest(unknown[0], flags, 16)}".rstrip("."))
    options = Options(**vars(found))
    commands = (options.compile, options.simulate, options.simulator_version)
    if any(commands) and not all(commands):
        parser.error("a simulator of your own needs all of --compile, --simulate and --simulator-version")
    if any(commands) and options.icarus:
        parser.error("give --icarus or a simulator of your own, not both")
    if options.compile and not any("{sources}" in word for word in options.compile):
        parser.error("--compile needs {sources} where the design's and the testbench's files go")
    return options
