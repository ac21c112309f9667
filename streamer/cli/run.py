"""streamer run"""

import os
import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamer.cli import logs
from streamer.cli.allocator import collect_promptly, reuse_blocks
from streamer.cli.progress import showing_progress
from streamer.cli.settings import REPEATABLE, load_config, model_options
from streamer.errors import ConfigError, StreamerError

if TYPE_CHECKING:
    from streamer.cluster.instance import Instance
    from streamer.config.daemon import Config
    from streamer.daemon.loop import Daemon


@click.command()
@click.argument("files", nargs=-1, type=Path)
@model_options
@click.option("--state", metavar="PATH", help="The checkpoint file. [default: streamer.db]")
@click.option("--no-state", is_flag=True, help="Keep no checkpoint.")
@click.option("--no-learn", is_flag=True, help="Score against the checkpoint; change nothing.")
@click.option(
    "--emit", metavar="WHICH", help="Write all, alerts, incidents or none. [default: all]"
)
@click.option("--listen", metavar="[HOST:]PORT", help="Serve metrics, the API and the page.")
@click.option("--notify", metavar="URL", help="Post news of incidents to this webhook.")
@click.option(
    "--max-age", metavar="SPAN", help="A model further behind pages no one. [default: 15m]"
)
@click.option("--link", metavar="URL", help="The page's public address, for messages to link to.")
@click.option("--follow", is_flag=True, help="Keep reading the file as it grows and rotates.")
@click.option("--allow-edited", is_flag=True, help="Learn a file that was learned and then edited.")
@click.option("--strict", is_flag=True, help="Stop at the first rejected record.")
@click.option("--checkpoint-every", metavar="SPAN", help="[default: 5s]")
@click.option("--keep-incidents", metavar="SPAN", help="[default: 90d]")
@click.option("--memory", metavar="SIZE", help="Past this, cold keys wait on disk. [default: 2GB]")
@click.option("--threads", metavar="N", type=int, help="Learn on at most N. [default: the cores]")
@click.option("--kafka", metavar="HOST:PORT", help="Read from this Kafka cluster.", **REPEATABLE)
@click.option("--topic", metavar="T[,T]", help="The topics to read.", **REPEATABLE)
@click.option("--output-topic", metavar="T", help="Write predictions there, not to stdout.")
@click.option("--changelog-topic", metavar="T", help="Share the work between instances.")
@click.option("--group-id", metavar="NAME", help="The consumer group. [default: streamer]")
@click.option("--start", metavar="WHERE", help="earliest, latest or a time. [default: earliest]")
@click.option("--stop-at-end", is_flag=True, help="Exit on reaching the end of the topics.")
@logs.format_option
def run(files: tuple[Path, ...], log_format: str, **options: Any) -> None:
    """Predict and learn events from FILES, Kafka or stdin.

    \b
    Examples:
      streamer run requests.csv --key host --value latency
      streamer run --family beta --key route --value status --true-when '>= 500' < log.jsonl
      streamer run --config models.yaml --kafka kafka-1:9092 --topic requests --listen 9712
    """
    logs.configure(log_format)
    for number in (signal.SIGTERM, signal.SIGINT):  # until the daemon opens, and takes them over
        signal.signal(number, lambda *_: sys.exit(0))
    config = load_config(options)
    _check_streams(config, files)
    if (program := config.budget.program) > config.budget.whole:
        logs.log.warning("`memory` cannot be kept: the program alone may take %d MB", program / 1e6)
    with ExitStack() as stack:
        daemon = _open(config, options, stack)
        if config.listen:
            from streamer.serve import serving

            whole = not (config.clustered and config.learn)
            stack.enter_context(
                serving(daemon.state, daemon.activity, config.listen, config.token, queries=whole)
            )
        collect_promptly()
        began = time.monotonic()
        with showing_progress(daemon.activity, daemon.state.engine, config, files, log_format):
            daemon.run(files)
        _summarise(daemon, time.monotonic() - began)


def _check_streams(config: "Config", files: tuple[Path, ...]) -> None:
    if files and config.kafka:
        raise ConfigError("give files or Kafka as input, not both")
    prints = config.emit != "none" and not (config.kafka and config.kafka.output_topic)
    if prints and sys.stdout is None:  # the next file to be opened would take its place
        raise StreamerError("stdout is closed; send predictions somewhere, or pass --emit none")
    if not (files or config.kafka) and os.isatty(0):
        logs.log.info("no file is named, so reading events from the terminal; Ctrl-D ends them")


def _open(config: "Config", options: dict[str, Any], stack: ExitStack) -> "Daemon | Instance":
    from streamer.cli.first_start import share_compiling
    from streamer.daemon.loop import Daemon
    from streamer.forecast.threads import limit_threads

    share_compiling(config, stack)
    limit_threads(config.threads)
    reuse_blocks(config.batch_share)
    if config.clustered:
        from streamer.cluster.follower import catch_up
        from streamer.cluster.instance import Instance

        if config.learn:
            return Instance(config, stack)
        options = options | {"state": str(catch_up(config))}
        config = load_config(options)
    return Daemon(lambda: load_config(options), config, stack)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _summarise(daemon: "Daemon | Instance", seconds: float) -> None:
    activity = daemon.activity
    rejected = activity.rejected.total()
    logs.log.info(
        f"read {_counted(activity.events, 'record')} in {seconds:.1f} s; rejected {rejected:,}"
    )
    for name, model in daemon.state.engine.models.items():
        tally, keys = model.tally, model.key_count
        fit = f", mean log_prob {tally.mean_log_prob:.3f}" if tally.scored else ""
        learned = _counted(tally.observations, "window" if model.windowing else "event")
        logs.log.info(
            f"{name}: {learned}, {model.skipped:,} skipped,"
            f" {_counted(tally.alerts, 'alert')}, {_counted(keys, 'key')}{fit}"
        )
        if model.windowing:
            waiting = sum(shard.open_windows for shard in model.shards.values())
            logs.log.info(f"{name}: {_counted(waiting, 'open window')}, for later events to close")
        if opened := sum(shard.ledger.total for shard in model.shards.values()):
            still = sum(len(shard.ledger.open) for shard in model.shards.values())
            logs.log.info(f"{name}: incidents so far: {opened:,}, of which open: {still:,}")
