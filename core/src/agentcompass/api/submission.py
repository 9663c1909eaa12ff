"""The agent's work, as it is saved with an attempt."""

import msgspec

ANSWER = "answer.txt"


class File(msgspec.Struct, frozen=True):
    data: bytes
    mode: int = 0o644
    """Its permissions."""

    @property
    def executable(self) -> bool:
        return bool(self.mode & 0o100)


class Submission(msgspec.Struct, frozen=True):
    """It is enough to grade without the agent. Paths are as the sandbox knew them."""

    files: dict[str, File] = {}
    folders: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    """What was there and could not be taken, such as links."""

    @classmethod
    def of_answer(cls, text: str) -> "Submission":
        return cls({ANSWER: File(text.encode(errors="replace"))})

    @property
    def answer(self) -> str:
        """To a question. It is empty if the agent gave none."""
        return self.files.get(ANSWER, File(b"")).data.decode(errors="replace")
