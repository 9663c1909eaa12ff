"""Find the final answer in a reply, and read it as text, as a number or as a choice."""

from __future__ import annotations

import re
import string
import unicodedata
from collections.abc import Sequence
from fractions import Fraction

LETTERS = string.ascii_uppercase
TAIL = 20_000
"""Only so many characters of a reply's end are searched."""

_MARKED = re.compile(
    r"(?:\banswer[*_ ]{0,4}(?:is\b[*_ ]{0,4}:?|:)|^####(?= *[-$\d]))[*_]{0,3}\s{0,9}(\S.*)"
    r"|\\boxed\{((?:[^{}]|\{[^{}]{0,200}\}){1,500})\}",
    re.IGNORECASE | re.MULTILINE,
)
_NUMBER = re.compile(
    r"(?P<sign>(?<![\w)])-)?[$€£]?(?:(?P<grouped>[1-9]\d{0,2}(?:,\d{3}){1,12}(?!\d)(?:\.\d{1,40})?)"
    r"|(?P<plain>\d{1,40}(?:[.,]\d{1,40})?|\.\d{1,40})(?P<power>e[-+]?\d{1,2}\b)?)"
    r"(?:/(?P<under>[1-9]\d{0,39}))?",
    re.ASCII | re.IGNORECASE,
)
_PLAIN_DIGITS = {0xFF10 + n: str(n) for n in range(10)} | {ord("\N{MINUS SIGN}"): "-"}
_FRACTION = re.compile(r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}")
_LETTER = re.compile(r"(?:option |choice )?\(?([a-z])(?:\)?\Z|[).:] .*)", re.DOTALL)


def visible(reply: str) -> str:
    """Without the thinking that some servers leave in the text, even if it never ended."""
    return reply.rpartition("</think>")[2].partition("<think>")[0][-TAIL:].strip()


def marked(reply: str) -> str | None:
    """What follows the last "Answer:", or stands in the last box."""
    answer = None
    while found := [match[1] or match[2] for match in _MARKED.finditer(answer or reply)]:
        answer = found[-1]  # Its line may hold a box, or a later answer.
    return answer


def plain(text: str) -> str:
    """Without what does not change an answer: case, spacing, emphasis, quotes and a full stop."""
    words = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    bare = re.sub(r"^(\*\*|[\"'`“”‘’])(.+?)\.?(\*\*|[\"'`“”‘’])$", r"\2", words.removesuffix("."))  # noqa: RUF001
    return bare.removesuffix("**").removesuffix(".").strip() or words


def numbers(text: str) -> list[Fraction]:
    """A comma before three digits groups them, and any other is a decimal comma."""
    text = _FRACTION.sub(r"\1/\2", text.translate(_PLAIN_DIGITS).replace("{,}", ","))
    text = re.sub(r"(?<=\d)(?:\\[,!]|[\u00a0\u2009\u202f'])(?=\d{3}(?!\d))", "", text)
    found = []
    for match in _NUMBER.finditer(text.replace("\\$", "$")):
        digits = (match["grouped"] or "").replace(",", "") or match["plain"].replace(",", ".")
        value = Fraction(digits + (match["power"] or "")) / int(match["under"] or 1)
        found.append(-value if match["sign"] else value)
    return found


def number(reply: str) -> Fraction | None:
    """The marked answer's first number, after any "=". Without one, the reply's last."""
    answer = marked(reply)
    found = numbers(answer.rpartition("=")[2])[:1] if answer else []
    return next(iter(found or numbers(reply)[-1:]), None)


def choice(reply: str, choices: Sequence[str]) -> int | None:
    """By its letter or its text. A reply that names several names none."""
    answer = plain(re.sub(r"\\text\{([^{}]*)\}|[*$]", r"\1", marked(reply) or reply))
    match = _LETTER.fullmatch(answer)
    if match and (index := LETTERS.index(match[1].upper())) < len(choices):
        return index
    texts = [index for index, text in enumerate(choices) if plain(text) == answer]
    return texts[0] if len(texts) == 1 else None


def searched(pattern: str, text: str) -> str | None:
    """The last match's first group, or all of it."""
    matches = list(re.finditer(pattern, text))
    return matches[-1].group(min(matches[-1].re.groups, 1)) if matches else None
