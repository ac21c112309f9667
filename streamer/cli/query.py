"""streamer query"""

from pathlib import Path

import click

from streamer.cli.answers import json_option, level_option, opened, show, state_option
from streamer.cli.settings import pairs


@click.command()
@click.argument("model", required=False)
@click.argument("key", required=False)
@state_option
@level_option
@click.option("--at", metavar="X[,X]", help="Score this value as the key's next.")
@click.option("--quantile", type=float, metavar="Q", help="A quantile of the next value.")
@click.option("--target", metavar="F", help="The field whose distribution to give.")
@click.option("--given", metavar="F=V[,F=V]", help="What is known of the other fields.")
@json_option
def query(
    model: str | None,
    key: str | None,
    state: Path,
    level: float,
    at: str | None,
    quantile: float | None,
    target: str | None,
    given: str | None,
    as_json: bool,
) -> None:
    """List the models, or show one key's posterior.

    \b
    Examples:
      streamer query
      streamer query latency /cart --at 431 --quantile 0.99
      streamer query garden all --target wet --given rain=no
    """
    from streamer.query.overview import overview
    from streamer.query.posterior import Question, posterior

    evidence = pairs(given.split(","), "--given") if given else {}
    question = Question(level, at.split(",") if at else (), quantile, target, evidence)
    with opened(state) as source:
        if model is None:
            return show(overview(source), as_json)
        if key is None and source.family(model).settings.key:
            raise click.UsageError(f"give a KEY; `streamer top {model} --by n` lists some")
        return show(posterior(source, model, "all" if key is None else key, question), as_json)
