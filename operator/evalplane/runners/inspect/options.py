"""A benchmark's settings for Inspect. The flags have the names that `inspect eval` gives them."""

import zlib
from dataclasses import dataclass
from typing import Any

import yaml

from evalplane.api.benchmark import BenchmarkSpec
from evalplane.api.errors import InputError
from evalplane.runners.flags import FlagParser

LIMITS = ("message_limit", "token_limit", "turn_limit", "time_limit", "working_limit")
MOST_REPEATS = 1024


@dataclass(frozen=True)
class Options:
    task_args: dict[str, Any]
    sample_ids: list[str]
    model_roles: list[str]
    """Those that the model under test plays. The judge plays all others."""
    limits: dict[str, int]
    """In place of the task's own, by the names in LIMITS."""
    max_steps: int | None
    max_samples: int | None
    without_container: bool


def read_options(spec: BenchmarkSpec) -> Options:
    if spec.data or spec.num_fewshot is not None:
        field = "data" if spec.data else "numFewshot"
        raise InputError(f"{field}: an Inspect task has its own. Give it an argument in extraArgs, as -T NAME=VALUE.")
    parser = FlagParser(add_help=False, allow_abbrev=False)
    for flag in "-T", "--sample-id", "--model-role":
        parser.add_argument(flag, action="append", default=[])
    for name in (*LIMITS, "max_steps", "max_samples"):
        parser.add_argument(f"--{name.replace('_', '-')}", type=positive_number)
    parser.add_argument("--sandbox", choices=["local"])
    parser.add_argument("--confirm_run_unsafe_code", action="store_true")
    flags = parser.parse_args(spec.arguments)
    return Options(
        task_args=dict(map(_task_argument, flags.T)),
        sample_ids=[each.strip() for ids in flags.sample_id for each in ids.split(",") if each.strip()],
        model_roles=sorted(map(_role, flags.model_role)),
        limits={name: limit for name in LIMITS if (limit := getattr(flags, name))},
        max_steps=flags.max_steps,
        max_samples=flags.max_samples,
        without_container=bool(flags.sandbox),
    )


def positive_number(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def seed_of(sample: str, seed: int, earlier: int = 0) -> int:
    """That of a sample's first repeat. `earlier` counts how often the sample has made this very request before.

    So neither two samples that begin alike nor two draws within one share a stored answer.
    """
    return (zlib.crc32(sample.encode(errors="replace")) + seed + earlier * MOST_REPEATS) % (2**31 - MOST_REPEATS)


def _task_argument(text: str) -> tuple[str, Any]:
    name, equals, written = text.partition("=")
    if not equals:
        raise InputError(f"extraArgs: -T takes NAME=VALUE, and {name.strip()!r} has no value.")
    try:
        value = yaml.safe_load(written)
    except yaml.YAMLError:
        raise InputError(f"extraArgs: -T {name}: its value is not YAML. Put it in quotes.") from None
    return name.strip().replace("-", "_"), value.split(",") if isinstance(value, str) and "," in value else value


def _role(text: str) -> str:
    role, _, player = text.partition("=")
    if player.strip() != "model":
        raise InputError(
            f"extraArgs: write --model-role {role}=model for the model under test. The judge plays all other roles."
        )
    return role.strip()
