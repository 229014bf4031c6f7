"""Unpack bz2, xz and zstd files to their very end.

The library's own `open` takes a later stream that is padded or damaged for the end of the file.
"""

import io
import sys
from typing import IO, Any

PACKED_BYTES = 2**16


class Streams(io.RawIOBase):
    """The content of all of a file's streams. Only zero bytes may stand between them."""

    def __init__(self, file: IO[bytes], container: str) -> None:
        self._file, self._container = file, container
        self._stream = _decompressor(container)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = b""
        while not content:
            packed = b""
            if self._stream.eof:
                if not (packed := self._past_padding()):
                    return 0
                self._stream = _decompressor(self._container)
            elif self._stream.needs_input and not (packed := self._file.read(PACKED_BYTES)):
                raise EOFError
            content = self._stream.decompress(packed, len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def _past_padding(self) -> bytes:
        packed = self._stream.unused_data.lstrip(b"\0")
        while not packed and (more := self._file.read(PACKED_BYTES)):
            packed = more.lstrip(b"\0")
        return packed


def _decompressor(container: str) -> Any:
    """Each module is loaded only if needed: a Python may have been built without it."""
    if container == "bz2":
        from bz2 import BZ2Decompressor

        return BZ2Decompressor()
    if container == "xz":
        from lzma import LZMADecompressor

        return LZMADecompressor()
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    window = zstd.DecompressionParameter.window_log_max  # zstd --long goes past the default
    return zstd.ZstdDecompressor(options={window: window.bounds()[1]})
