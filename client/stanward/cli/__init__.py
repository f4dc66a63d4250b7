"""The `stanward` command."""

import atexit
import gc
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import click

from stanward.cli import admin, analyse, exchange, manage
from stanward.cli.output import EXIT_CODES, INTERRUPTED, exit_code, note
from stanward.errors import ConvergenceWarning, StanwardError

HELP = f"""Fit Bayesian models to patient data, and forecast new patients.

\b
Example:
  stanward up
  stanward fit trial.csv --model model.json
  stanward predict trial new.csv --times 180,365 --plot forecast.png

The commands talk to the running local stack, or to STANWARD_URL with STANWARD_API_KEY.

\b
{EXIT_CODES}
"""


class Commands(click.Group):
    """Lists commands in the order given, and turns the client's errors into a message and an exit code."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            # The commands report an unconverged fit themselves.
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                return super().invoke(ctx)
        except StanwardError as error:
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(exit_code(error))
        except OSError as error:
            if error.filename is None:
                raise
            note(f"Error: {error.filename}: {error.strerror}.")
            sys.exit(exit_code(error))
        except KeyboardInterrupt:
            note("Interrupted.")
            sys.exit(INTERRUPTED)


def main(arguments: Sequence[str] | None = None) -> None:
    atexit.register(gc.freeze)  # The collection at exit is a tenth of a command's own time.
    commands = [
        each for module in (analyse, manage, exchange, admin) for each in module.group.commands.values()
    ]
    settings = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
    root = Commands(commands=commands, help=HELP, context_settings=settings)
    click.version_option(package_name="stanward")(root)(arguments, prog_name="stanward")
