"""Parsing extraArgs, for the runners whose flags are evalplane's own."""

import argparse
from typing import NoReturn

from evalplane.api.errors import InputError


class FlagParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"extraArgs: {message}.")
