"""Find the program in a reply."""

from __future__ import annotations

import re
import textwrap

_BLOCK = re.compile(r"^([ \t]*)```[^\n`]*\n(.*?)(?:^[ \t]*```|\Z)", re.MULTILINE | re.DOTALL)


def program(reply: str, prompt: str, entry_point: str) -> list[str]:
    """The pieces to run in order. A reply may hold the whole function, or only its body."""
    reply = reply.rpartition("</think>")[2].replace("\r\n", "\n")
    blocks = [match[2] for match in _BLOCK.finditer(reply)] or [reply]
    defines = re.compile(rf"^(def {re.escape(entry_point)}\b|{re.escape(entry_point)} *=)", re.M)
    for block in map(textwrap.dedent, reversed(blocks)):
        if defines.search(block):
            return [prompt, block]  # The prompt goes first, for its imports and its helpers.
    body = blocks[0].lstrip("\n")
    is_indented = body.startswith((" ", "\t"))
    return [prompt + "\n" + (body if is_indented else textwrap.indent(body, "    "))]
