"""Print text that tasks, models and sandboxes had a hand in."""

from __future__ import annotations

import re
from collections.abc import Sequence

import click

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str, width: int = 300) -> str:
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 3] + "..."


def show(text: str, *, err: bool = False) -> None:
    """A result, on stdout unless a JSON document has that."""
    click.echo(printable(text), err=err)


def say(text: str) -> None:
    """Progress, a warning or an error, on stderr."""
    click.echo(printable(text), err=True)


def show_json(value: object) -> None:
    import msgspec

    click.echo(msgspec.json.format(msgspec.json.encode(value)))


def columns(rows: Sequence[Sequence[object]]) -> str:
    """Align cells without ever cutting one, so that a table survives a pipe or a paste."""
    cells = [[printable(" ".join(str(cell).split())) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
