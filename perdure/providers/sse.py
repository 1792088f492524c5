"""Server-sent events, from raw bytes.

The SDKs' line readers also split on U+2028 and U+0085, which JSON text may hold as they are.
"""

from codecs import BOM_UTF8

MAX_EVENT_BYTES = 256 * 2**20


class EventSplitter:
    """Yields each event's data. Names are ignored: every provider repeats them in the data."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []
        self._size = 0
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[str]:
        """The events that this chunk completes. Raises ValueError if one outgrows the limit."""
        if not chunk:
            return []
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        lines = chunk.splitlines()
        rest = lines.pop() if lines and not chunk.endswith((b"\n", b"\r")) else b""
        if lines and self._line:
            lines[0] = b"".join((self._line, lines[0]))
            self._line.clear()
        self._line += rest

        events = []
        for line in lines:
            if line.startswith((b"data:", BOM_UTF8 + b"data:")):
                self._data.append(line.partition(b":")[2].removeprefix(b" "))
                self._size += len(line)
            elif line.startswith(b"error:"):  # As llama.cpp's server sends it.
                self._data.append(b'{"error":%s}' % line.partition(b":")[2])
                self._size += len(line)
            elif not line and self._data:
                if data := b"\n".join(self._data):
                    events.append(data.decode(errors="replace"))
                self._data, self._size = [], 0
        if self._size + len(self._line) > MAX_EVENT_BYTES:
            raise ValueError(f"an event is larger than {MAX_EVENT_BYTES // 2**20} MiB")
        return events

    def close(self) -> list[str]:
        """The last event, if no blank line ended it. It may have been cut short."""
        return self.feed(b"\n\n\n")
