"""The command line: one file per command. Each imports its heavy parts only when it runs."""

import os
import signal
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import Any

import click
from click.exceptions import NoArgsIsHelpError

from streamer.cli import logs
from streamer.cli.allocator import collect_seldom, reuse_blocks
from streamer.errors import ConfigError, StreamerError, suggest

COMMANDS = [
    "run",
    "check",
    "evaluate",
    "incidents",
    "query",
    "forecast",
    "top",
    "compare",
    "choose",
    "export",
    "plot",
    "serve",
    "backup",
    "forget",
    "compile",
]
_DAEMONS = ("run", "serve")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            raise ConfigError(f"there is no command {cmd_name!r}; {suggest(cmd_name, COMMANDS)}")
        if cmd_name in _DAEMONS:  # a reload waits for them to start, and does not end them
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
        command: click.Command = getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name)
        return command

    def main(self, *arguments: Any, **options: Any) -> Any:
        """Put every expected failure in one form, where click's own takes four lines."""
        logs.configure("text")
        if isinstance(sys.stdout, TextIOWrapper):  # a key may have letters that the locale lacks
            sys.stdout.reconfigure(errors="backslashreplace")
        options["standalone_mode"] = False
        try:
            return super().main(*arguments, **options)
        except NoArgsIsHelpError as error:
            error.show()
            sys.exit(error.exit_code)
        except click.UsageError as error:
            command = error.ctx.command_path if error.ctx else "streamer"
            failure: StreamerError = ConfigError(
                f"{error.format_message()}\nsee `{command} --help`"
            )
        except click.Abort:
            failure = StreamerError("interrupted")
        except StreamerError as error:
            failure = error
        logs.log.error("%s", failure)
        sys.exit(failure.exit_status)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="streamer")
def main() -> None:
    """Keep a Bayesian posterior for every key of a stream, and score each event against it.

    \b
    Examples:
      streamer run events.jsonl --key host --value latency --emit alerts
      streamer query latency web-1
    """
    # Nothing here gains from BLAS's threads, and starting them costs time and memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    collect_seldom()
    reuse_blocks()
