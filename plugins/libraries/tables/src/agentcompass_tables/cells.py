"""Read numbers, sizes and lists from cells. A `ValueError` reads on from the field's name."""

from __future__ import annotations

import json
import re

from agentcompass.api import parse_size

_DECIMAL_COMMA = re.compile(r"(?<=[0-9]),(?=[0-9]{1,2}(?![0-9]))|(?<=\A0),(?=[0-9])")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_NUMBER = re.compile(r"[-+]?([0-9]{1,18}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")


def read_number(cell: str) -> float:
    """Takes a decimal comma. Refuses "1,800" and "1.800", which countries read differently."""
    text = re.sub(r"(?<=[0-9])[\s'](?=[0-9]{3}(?![0-9]))", "", cell.strip())
    if _GROUPED.fullmatch(text):
        whole, decimal = re.sub("[.,]", "", text), float(text.replace(",", "."))
        clear = f"{decimal:g}" if text.endswith("0") else f"{decimal:.4f}"
        raise ValueError(f'is "{text}", which can mean two things. Write {whole} or {clear}.')
    text = _DECIMAL_COMMA.sub(".", text)
    if not _NUMBER.fullmatch(text):
        raise ValueError(f'is "{cell}", which is not a number. Write one such as 2 or 0.5.')
    return float(text)


def read_size(cell: str) -> int:
    """In bytes."""
    return parse_size(_DECIMAL_COMMA.sub(".", cell.strip()))


def read_list(cell: str | list[str]) -> list[str]:
    """A list, a JSON list, or items parted by commas, semicolons or line breaks."""
    if isinstance(cell, list):
        return cell
    if not cell.lstrip().startswith("["):
        return [item.strip() for item in re.split(r"[,;\n]", cell) if item.strip()]
    try:
        items = json.loads(cell)
    except (ValueError, RecursionError):
        items = None
    if not (isinstance(items, list) and all(isinstance(item, str) for item in items)):
        raise ValueError('is not a JSON list of text. Write it as ["a", "b"].')
    return items
