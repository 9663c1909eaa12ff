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

_REST = r"[*_]{0,3}\s{0,9}(\S.*)"
_MARKS = (
    re.compile(
        r"(?:\banswer[*_ ]{0,4}(?:is[*_ ]{0,4})?:|\bfinal answer is\b|^####(?= *[-$\d]))"
        + _REST
        + r"|\\boxed\{((?:[^{}]|\{[^{}]{0,200}\}){1,500})\}",
        re.IGNORECASE | re.MULTILINE,
    ),
    re.compile(rf"\banswer is\b{_REST}", re.IGNORECASE),
)
_LATEX_TEXT = re.compile(r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}")
_QUOTES = dict.fromkeys([0x2018, 0x2019], "'") | dict.fromkeys([0x201C, 0x201D], '"')
_WRAPPED = re.compile(r"([*_\"'`$]{1,3})(.+?)\.?\1")

_PLAIN_DIGITS = {0xFF10 + n: str(n) for n in range(10)} | {0x2212: "-", 0xD7: "x"}
_SPELLINGS = (
    (re.compile(r"(?<=\d)\{,\}"), ","),
    (re.compile(r"(?<=\d)(?:,?\\[,!]|[\u00a0\u2009\u202f'])(?=\d{3}(?!\d))"), ""),
    (re.compile(r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}"), r" \1/\2"),
    (re.compile(r"(?<=\d) ?(?:x|\*|\\times|\\cdot) ?10\^[{(]?([-+]?\d{1,2})\b[})]?"), r"e\1"),
    (re.compile(r"\\\$"), "$"),
    (re.compile(r"(?<=-) (?=\d+/)"), ""),
)
_NUMBER = re.compile(
    r"(?P<sign>(?<![\w)])-)?[$€£]?(?:(?P<whole>\d{1,40}) {1,2}(?=\d{1,9}/\d))?"
    r"(?:(?P<grouped>[1-9]\d{0,2}(?:,\d{3}){1,12}(?!\d)(?:\.\d{1,40})?)"
    r"|(?P<plain>\d{1,40}(?:[.,]\d{1,40})?|\.\d{1,40})(?P<power>e[-+]?\d{1,2}\b)?)"
    r"(?:/(?P<under>[1-9]\d{0,39}))?",
    re.ASCII | re.IGNORECASE,
)
# What leads up to a result: symbols and one-letter names, with no bracket left open.
_WORKING = re.compile(
    r"(?>\\\w{1,9}|[^\W\d]\b|\([^()=]{0,99}\)|[\d\s.,*/+^$%{}\u00d7\u00f7-]){1,99}="
)
_NOT_ONE_NUMBER = re.compile(r"\^(?!\{?\\circ)| ?(\\sqrt|\\pi|π|√)| or \$?-?\d")
_LETTER = re.compile(r"(?i:option |choice )?\(?([A-Za-z])(?![\w'])\)?(.*)", re.DOTALL)
_LAST_LETTER = re.compile(r"(.+?) \(([A-Z])\)\.?")
_ANOTHER_LETTER = re.compile(r"\W{0,3}(?:or|and|[,/&]) ?\(?[A-Z](?![\w'])")


def visible(reply: str) -> str:
    """Without the thinking that some servers leave in the text, even if it never ended."""
    return reply.rpartition("</think>")[2].partition("<think>")[0][-TAIL:].strip()


def marked(reply: str) -> str | None:
    """What follows the last "Answer:" or stands in the last box, or else follows "answer is"."""
    answer = None
    for mark in _MARKS:
        while found := [match[match.lastindex or 0] for match in mark.finditer(answer or reply)]:
            answer = found[-1]  # Its line may hold a box, or a later answer.
        if answer:
            break
    return answer


def plain(text: str) -> str:
    """Without what does not change an answer: case, spacing, emphasis, quotes and a full stop."""
    text = unicodedata.normalize("NFKC", _LATEX_TEXT.sub(r"\1", text)).translate(_QUOTES)
    words = " ".join(text.casefold().split())
    wrapped = _WRAPPED.fullmatch(bare := words.removesuffix("."))
    return (wrapped[2] if wrapped else bare).removesuffix("**").removesuffix(".").strip() or words


def numbers(text: str) -> list[Fraction]:
    """A comma before three digits groups them, and any other is a decimal comma."""
    return [_value(match) for match in _NUMBER.finditer(_respelt(text))]


def number(reply: str) -> Fraction | None:
    """The marked answer's first number, after any working. Without one, the reply's last."""
    answer = _respelt(marked(reply) or "")
    while working := _WORKING.match(answer):
        answer = answer[working.end() :]
    if first := _NUMBER.search(answer):
        return None if _NOT_ONE_NUMBER.match(answer, first.end()) else _value(first)
    return next(reversed(numbers(reply)), None)


def _respelt(text: str) -> str:
    text = text.translate(_PLAIN_DIGITS)
    for spelling, usual in _SPELLINGS:
        text = spelling.sub(usual, text)
    return text


def _value(match: re.Match[str]) -> Fraction:
    digits = (match["grouped"] or "").replace(",", "") or match["plain"].replace(",", ".")
    value = Fraction(digits + (match["power"] or "")) / int(match["under"] or 1)
    return (-1 if match["sign"] else 1) * (value + int(match["whole"] or 0))


def choice(reply: str, choices: Sequence[str]) -> int | None:
    """By its letter, its text or both. A reply that names several names none."""
    mark, texts = marked(reply), [plain(text) for text in choices]
    answer = _LATEX_TEXT.sub(r"\1", mark or reply).replace("*", "").strip("$ ")
    if len(plain(answer)) > 1 and texts.count(plain(mark or reply)) == 1:
        return texts.index(plain(mark or reply))
    if match := _LAST_LETTER.fullmatch(answer):
        rest, letter = match.groups()
    elif match := _LETTER.fullmatch(answer):
        letter, rest = match.groups()
        # "A" also begins sentences, so only a marked capital may be followed by words alone.
        if re.match(r" \w", rest) and not (mark and letter.isupper()):
            return None
    else:
        return texts.index(plain(answer)) if texts.count(plain(answer)) == 1 else None
    index, named = LETTERS.index(letter.upper()), plain(rest.strip(" ().,:-\u2013\u2014"))
    if index >= len(choices) or _ANOTHER_LETTER.match(rest):
        return None
    return None if named in texts and named != texts[index] else index


def searched(pattern: str, text: str) -> str | None:
    """The last match's first group, or all of it."""
    matches = list(re.finditer(pattern, text))
    return matches[-1].group(min(matches[-1].re.groups, 1)) if matches else None
