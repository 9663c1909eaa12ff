"""Find the program in a reply."""

from __future__ import annotations

import re
import textwrap

_BLOCK = re.compile(r"^([ \t]*)```[^\n`]*\n(.*?)(?:^[ \t]*```|\Z)", re.MULTILINE | re.DOTALL)
_DEFINITION = re.compile(r"^(def |class |import |from \S+ import |@|\w+ *= )", re.MULTILINE)


def _only_defines(block: str) -> bool:
    """Every line at the margin begins a definition, so it is no example and no output."""
    margin = [line for line in block.splitlines() if line[:1] not in ("", " ", "\t", "#", ")")]
    return any(line.startswith("def ") for line in margin) and all(map(_DEFINITION.match, margin))


def program(reply: str, prompt: str, entry_point: str) -> list[str]:
    """The pieces to run in order. A reply may hold the whole function, or only its body."""
    reply = reply.rpartition("</think>")[2].replace("\r\n", "\n")
    defines = re.compile(rf"^(def {re.escape(entry_point)}\b|{re.escape(entry_point)} *=)", re.M)
    blocks = [match[2] for match in _BLOCK.finditer(reply)]
    if not blocks:  # Words may lead up to code that has no fence.
        start = _DEFINITION.search(reply) if defines.search(reply) else None
        blocks = [reply[start.start() :] if start else reply]
    whole = list(map(textwrap.dedent, blocks))
    for index in reversed(range(len(whole))):
        if defines.search(whole[index]):
            helpers = [b for b in whole[:index] if _only_defines(b) and not defines.search(b)]
            return [prompt, *helpers, whole[index]]  # The prompt has imports and helpers too.
    body = blocks[0].lstrip("\n")
    is_indented = body.startswith((" ", "\t"))
    return [prompt + "\n" + (body if is_indented else textwrap.indent(body, "    "))]
