"""Fields that go by several names."""

from collections.abc import Mapping
from typing import TypeVar

from agentcompass.api import FieldError

T = TypeVar("T")


def one_of(values: Mapping[str, T | None]) -> T | None:
    """The value that these names of one field agree on."""
    given = [(name, value) for name, value in values.items() if value is not None]
    for name, value in given[1:]:
        if value != given[0][1]:
            raise FieldError(name, f'is another name for "{given[0][0]}", and differs. Keep one.')
    return given[0][1] if given else None
