"""Any answer as tables for a terminal. Users' text is shown, never obeyed."""

from typing import Any

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

_MOST_ROWS = 200  # in a table within an answer; the rest are in the JSON


def print_answer(answer: Any) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    for number, block in enumerate(_blocks(answer)):
        if number:
            console.line()
        console.print(block)


def _blocks(answer: dict[str, Any]) -> list[Table]:
    """Return the single facts as one block, and each list of records as its own."""
    lists = {name: value for name, value in answer.items() if _is_records(value)}
    facts = {name: value for name, value in answer.items() if name not in lists}
    blocks = [_records(records) for records in lists.values()]
    if facts:
        blocks.insert(len(blocks) if next(iter(answer)) in lists else 0, _facts(facts))
    return blocks


def _cell(value: Any) -> RenderableType:
    if _is_records(value):
        return _records(value[:_MOST_ROWS], len(value))
    if isinstance(value, dict) and (len(value) > 5 or not all(map(_is_plain, value.values()))):
        return _facts(value)
    return Text(_text(value), "dim" if value is None else "", overflow="fold")


def _facts(facts: dict[str, Any]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="cyan", overflow="fold")
    for name, value in facts.items():
        table.add_row(Text(_text(name)), _cell(value))
    return table


def _records(records: list[dict[str, Any]], total: int = 0) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="cyan")
    names = list(dict.fromkeys(name for record in records for name in record))
    for name in names:
        numeric = all(isinstance(record.get(name), int | float | None) for record in records)
        table.add_column(Text(_text(name)), justify="right" if numeric else "left", overflow="fold")
    for record in records:
        table.add_row(*(_cell(record.get(name)) for name in names))
    if total > len(records):
        table.caption = f"{total - len(records):,} more with --json"
    return table


def _text(value: Any) -> str:
    match value:
        case None:
            return "-"
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            # Large values keep all their whole digits.
            return f"{value:.1f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"
        case [list(), *_]:
            return "[" + "\n".join(map(_text, value)).replace("\n", "\n ") + "]"
        case list():
            return f"[{', '.join(map(_text, value))}]"
        case dict():
            return "  ".join(f"{_text(name)}={_text(each)}" for name, each in value.items()) or "-"
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in value)


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)


def _is_plain(value: Any) -> bool:
    return not isinstance(value, list | dict)
