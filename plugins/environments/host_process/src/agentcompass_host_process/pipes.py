"""Read a command's output without waiting for the services that it leaves behind."""

from __future__ import annotations

import asyncio
import os

from agentcompass.api import CappedOutput

_CHUNK = 2**16
_MAX_PIPE_CHUNKS = 32  # More than the largest pipe holds.


class OutputPipe:
    def __init__(self, limit: int) -> None:
        self._loop = asyncio.get_running_loop()
        self._reader, self.writer = os.pipe()
        self._output: CappedOutput | None = CappedOutput(limit)
        self.closed = False
        os.set_blocking(self._reader, False)
        self._loop.add_reader(self._reader, self._read)

    def take(self) -> CappedOutput:
        """The output so far. What comes later is read and dropped, so that its writer lives on."""
        for _ in range(_MAX_PIPE_CHUNKS):
            if self.closed or not self._read():
                break
        output, self._output = self._output, None
        assert output is not None
        return output

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._loop.remove_reader(self._reader)
            os.close(self._reader)

    def _read(self) -> bool:
        try:
            data = os.read(self._reader, _CHUNK)
        except BlockingIOError:
            return False
        if not data:
            self.close()
        elif self._output:
            self._output.write(data)
        return bool(data)
