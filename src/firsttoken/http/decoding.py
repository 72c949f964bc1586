"""Undoes a body's content encoding for a tap that sees it encoded, in parts of a bounded size."""

import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

#: Gives the decoded bytes of a piece, in parts of a bounded size where the HTTP client does.
Decoder = Callable[[bytes], Iterable[bytes]]

_COMPRESSIONS = ("gzip", "deflate", "br", "zstd", "compress")
_PART_BYTES = 2**16
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class UnknownEncodingError(LookupError):
    pass


def decoder_for(headers: Any) -> Decoder | None:
    """None for a body that is not encoded."""
    encoding = headers.get("content-encoding", "").strip().lower()
    # The libraries pass over a label that names no compression, such as `none` or `utf-8`.
    if not encoding or not any(name in encoding for name in _COMPRESSIONS):
        return None
    if urllib3 := sys.modules.get("urllib3.response"):
        known = urllib3.HTTPResponse.CONTENT_DECODERS
        if all(name.strip() in known for name in encoding.split(",")):
            return _of_urllib3(urllib3._get_decoder(encoding))
    if encoding not in ("gzip", "deflate"):
        raise UnknownEncodingError
    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)

    def inflate(piece: bytes) -> Iterator[bytes]:
        while part := inflater.decompress(piece, _PART_BYTES):
            yield part
            piece = inflater.unconsumed_tail

    return inflate


def _of_urllib3(decoder: Any) -> Decoder:
    def decode(piece: bytes) -> Iterator[bytes]:
        if not hasattr(decoder, "has_unconsumed_tail"):  # Before 2.6, it has no bound itself.
            yield decoder.decompress(piece)
            return
        yield decoder.decompress(piece, _PART_BYTES)
        while decoder.has_unconsumed_tail and (part := decoder.decompress(b"", _PART_BYTES)):
            yield part

    return decode
