"""Read amounts into the only forms that the SDK does not drop: cores, whole MiB, and pairs."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence

from agentcompass.api import FieldError, parse_size

MIN_CORES = 0.125
MIN_MEMORY_MIB = 128

Single = str | int | float
Given = Single | Sequence[Single] | None
Read = float | list[float] | None

_NUMBER = re.compile(r"[-+]?[0-9]{1,12}(\.[0-9]{1,12})?")
_GPU = re.compile(r"[A-Za-z][\w!+-]*(:[1-9][0-9]?)?", re.ASCII)


def cores(field: str, given: Given) -> Read:
    def read(value: Single) -> float:
        number = _number(value)
        if number is None or not 0 < number <= 1e4:
            raise ValueError("Write a number of cores above 0, such as 2 or 0.5.")
        return in_thousandths(number)

    return _each(field, given, read)


def mebibytes(field: str, given: Given, unit: int = 1) -> Read:
    """A bare number counts `unit` MiB."""

    def read(value: Single) -> float:
        try:
            number = _number(value)
            size = parse_size(str(value)) / 2**20 if number is None else number * unit
        except ValueError:
            raise ValueError('Write a number of MiB, or a size such as "6g".') from None
        if not MIN_MEMORY_MIB <= size <= 2**21:
            slip = number and number > 0 and unit == 1 and size < MIN_MEMORY_MIB
            cure = f' A bare number counts MiB: did you mean "{value}g"?' if slip else ""
            raise ValueError(f"Write at least {MIN_MEMORY_MIB} MiB, and at most 2 TiB.{cure}")
        return math.ceil(size)

    return _each(field, given, read)


def gpus(field: str, given: str | int | None) -> str | int | None:
    """Modal's own string, or 0 for none. A bare count asks for any type."""
    if given is None:
        return None
    if re.fullmatch(r"[0-9]{1,2}", text := str(given).strip()):
        return f"any:{int(text)}".removesuffix(":1") if int(text) else 0
    if not _GPU.fullmatch(text) or text == "all":
        raise FieldError(
            field, f'is "{given}". Write a type such as "A100" or "H100:2", or a count.'
        )
    return text


def in_thousandths(number: float) -> float:
    """Rounded up. The inner rounding keeps the float nearest to 0.007 from going up to 0.008."""
    rounded = math.ceil(round(number * 1000, 6)) / 1000 or 0.001
    return int(rounded) if rounded.is_integer() else rounded


def _number(value: Single) -> float | None:
    if isinstance(value, str):
        return float(value) if _NUMBER.fullmatch(value.strip()) else None
    return value


def _each(field: str, given: Given, read: Callable[[Single], float]) -> Read:
    try:
        if given is None or isinstance(given, Single):
            return None if given is None else read(given)
        if len(given) != 2:
            raise ValueError("Write one value, or the pair [REQUEST, LIMIT].")
        request, limit = map(read, given)
        if request > limit:
            raise ValueError("Its request is above its limit. Write [REQUEST, LIMIT].")
    except ValueError as error:
        raise FieldError(field, f"is {given}. {error}") from None
    return [request, limit]
