"""streamer query"""

from pathlib import Path
from typing import Any

import click

from streamer.cli.answers import ask, json_option, level_option, show, source_options
from streamer.query.catalogue import Models, Posterior

# On a terminal these would bury the answer to --target.
_UNCONDITIONAL = (
    "posterior",
    "mle",
    "map",
    "mean",
    "interval",
    "predictive_interval",
    "components",
)
_OF_A_KEY = ("at", "quantile", "target", "given")


@click.command()
@click.argument("model", required=False)
@click.argument("key", required=False)
@source_options
@level_option
@click.option("--at", metavar="X[,X]", help="Score this value as the key's next.")
@click.option("--quantile", type=float, metavar="Q", help="A quantile of the next value.")
@click.option("--target", metavar="F", help="The field whose distribution to give.")
@click.option("--given", metavar="F=V[,F=V]", help="What is known of the other fields.")
@json_option
def query(state: Path, url: str | None, as_json: bool, **arguments: Any) -> None:
    """List the models, or show one key's posterior.

    \b
    Examples:
      streamer query
      streamer query latency /cart --at 431 --quantile 0.99
      streamer query garden all --target wet --given rain=no
      streamer query errors /cart --url http://127.0.0.1:9712
    """
    if arguments["model"] is None and any(arguments[name] is not None for name in _OF_A_KEY):
        raise click.UsageError("name the MODEL and the KEY to ask about")
    asked = Models() if arguments["model"] is None else Posterior.of(arguments)
    answer = ask(asked, state, url)
    show(answer, as_json, json_only=_UNCONDITIONAL if arguments["target"] else ())
