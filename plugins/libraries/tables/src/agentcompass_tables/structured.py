"""Tables in JSON, JSON Lines and YAML."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from agentcompass.api import InputError, parse_document

Rows = Iterator[tuple[str, Iterable[tuple[str, Any]]]]


def json_rows(path: Path, text: str) -> Rows:
    """One document or one for each line, whatever the file's ending says."""
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    may_be_lines = len(lines) > (1 if path.suffix.lower() == ".json" else 0)
    if may_be_lines and (_is_object(lines[0][1]) or _all_look_like_objects(lines)):
        for number, line in lines:
            row = parse_document(line, "json", f"{path}: line {number}", as_typed=True)
            yield _row(path, f"line {number}", row)
    elif lines:
        yield from _rows_of(path, parse_document(text, "json", str(path), as_typed=True))


def yaml_rows(path: Path, text: str) -> Rows:
    return _rows_of(path, parse_document(text, "yaml", str(path), as_typed=True))


def _is_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False


def _all_look_like_objects(lines: list[tuple[int, str]]) -> bool:
    return all(line.lstrip().startswith("{") for _, line in lines)


def _rows_of(path: Path, document: Any) -> Rows:
    if isinstance(document, dict):
        values = list(document.values())
        wraps_a_list = len(values) == 1 and isinstance(values[0], list)
        document = values[0] if wraps_a_list else [document]
    if not isinstance(document, list | None):
        raise InputError(f"{path}: must hold a list of rows, each a mapping of fields.")
    for number, row in enumerate(document or (), 1):
        yield _row(path, f"row {number}", row)


def _row(path: Path, place: str, row: Any) -> tuple[str, Iterable[tuple[str, Any]]]:
    if not isinstance(row, dict | None):
        raise InputError(f'{path}: {place}: must be a mapping of fields, as in {{"id": "a"}}.')
    return place, (row or {}).items()
