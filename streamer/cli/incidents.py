"""streamer incidents"""

import sys
from pathlib import Path
from typing import Any

import click

from streamer.cli.answers import ask, json_option, show, source_options
from streamer.query.catalogue import Incidents, OneIncident

_IN_A_TABLE = ("start", "status", "model", "key", "why", "id")


@click.command()
@click.argument("model", required=False)
@click.option("--key", help="Only this key's.")
@click.option("--open", is_flag=True, help="Only those that are open.")
@click.option("--since", metavar="DURATION", help="Only those of the model's last 2d, say.")
@click.option("--limit", type=int, help="Only so many of the newest.")
@click.option("--id", "identity", metavar="ID", help="Show this one, with its values.")
@source_options
@json_option
def incidents(
    state: Path, url: str | None, as_json: bool, identity: str | None, **arguments: Any
) -> None:
    """List what has been wrong, newest first.

    \b
    Examples:
      streamer incidents --open
      streamer incidents traffic --key /cart --since 2d
    """
    if identity:
        return show(ask(OneIncident.of({"id": identity}), state, url), as_json)
    answer = ask(Incidents.of(arguments), state, url)
    if not as_json and sys.stdout.isatty():
        answer = {"incidents": list(map(_brief, answer["incidents"]))}
    return show(answer, as_json)


def _brief(incident: dict[str, Any]) -> dict[str, Any]:
    causes = [f"; {it['field']} {it['label']}" for it in incident["explained_by"]]
    status = incident["ending"] or "open"
    start = incident["start"].replace("T", " ")  # where a narrow terminal can break it
    brief = {name: incident[name] for name in _IN_A_TABLE}
    return brief | {"start": start, "status": status, "why": incident["why"] + "".join(causes)}
