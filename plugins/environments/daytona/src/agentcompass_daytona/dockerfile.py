"""Name a Dockerfile by what it builds from, so that a plan changes when that does."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from agentcompass.api import InputError, read_text

MAX_DOCKERFILE_BYTES = 2**20
MAX_CONTEXT_FILES = 100_000


def describe(path: Path) -> str:
    text = read_text(path, MAX_DOCKERFILE_BYTES)
    if not re.search(r"^\s*FROM\s", text, re.IGNORECASE | re.MULTILINE):
        raise InputError(f'"dockerfile": {path} has no FROM line. Name a Dockerfile.')
    digest = hashlib.sha256(text.encode())
    try:
        for count, file in enumerate(_copied(text, path.parent), 1):
            if count > MAX_CONTEXT_FILES:
                raise InputError(f'"dockerfile": {path} copies over {MAX_CONTEXT_FILES:,} files.')
            with file.open("rb") as content:
                name = bytes(file.relative_to(path.parent))
                digest.update(name + hashlib.file_digest(content, "sha256").digest())
    except OSError as error:
        raise InputError(f'"dockerfile": cannot read {error.filename}: {error.strerror}.') from None
    return f"dockerfile:{digest.hexdigest()[:16]}"


def _copied(text: str, folder: Path) -> Iterator[Path]:
    lines = re.findall(
        r"^\s*(?:COPY|ADD)\s+(.*)", text.replace("\\\n", " "), re.IGNORECASE | re.MULTILINE
    )
    for line in lines:
        words = [quoted or plain for quoted, plain in re.findall(r'"([^"]*)"|([^\s,\[\]"]+)', line)]
        for source in [] if "--from=" in line else words[:-1]:
            pattern = Path(source.lstrip("/").replace("**", "*"))
            for found in sorted(folder.glob(str(pattern))) if pattern.parts else [folder]:
                yield from filter(Path.is_file, [found, *sorted(found.rglob("*"))])
