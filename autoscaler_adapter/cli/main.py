"""The entry point: finds the command, and turns errors into exit statuses."""

import importlib
import os
import sys

import click

from autoscaler_adapter.errors import AdapterError, InputError
from autoscaler_adapter.model.text import printable
from autoscaler_adapter.telemetry.logs import log_notices

_COMMANDS = ("template", "plan", "explain", "check", "serve", "cleanup", "catalogue")


class _LazyCommands(click.Group):
    """Imports only the command that runs, which is `command` in the module of its name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"autoscaler_adapter.cli.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except InputError as error:
            _report(*map(str, error.problems))
            ctx.exit(2)
        except AdapterError as error:
            _report(str(error))
            ctx.exit(1)


def _report(*messages: str) -> None:
    for message in messages:
        click.echo(f"error: {printable(message)}", err=True)


@click.group(cls=_LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="autoscaler-adapter", prog_name="autoscaler-adapter")
def cli() -> None:
    """Make the unmodified cluster-autoscaler scale for shared NVIDIA GPUs."""
    log_notices()


def main() -> None:
    # gRPC's core writes its own lines to standard error, past the log format.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    cli(prog_name="autoscaler-adapter")
