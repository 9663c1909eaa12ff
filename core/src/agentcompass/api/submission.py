"""The agent's work, as it is saved with an attempt."""

import msgspec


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
