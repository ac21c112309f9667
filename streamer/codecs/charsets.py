"""Input bytes to UTF-8."""

import codecs
import re
from collections.abc import Iterator

from streamer.errors import StreamerError

_SIGNATURE_LENGTH = 8
_NOT_TEXT = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "is UTF-32; pass --encoding utf-32",
    rb"\xff\xfe|\xfe\xff": "is UTF-16; pass --encoding utf-16",
    rb"[^\0]\0[^\0]\0": "looks like UTF-16; pass --encoding utf-16-le",
    rb"\0[^\0]\0[^\0]": "looks like UTF-16; pass --encoding utf-16-be",
    rb"\x1f\x8b": "is compressed; end its name in .gz, or pipe it through gunzip",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "is compressed, and not by gzip; unpack it first",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "is a zip archive or a workbook; unpack it, or save it as CSV",
    rb"PAR1\x15": "is Parquet; pass --format parquet",
    rb"Obj\x01": "is Avro; pass --format avro",
}

# Bytes that the encoding does not allow become one that UTF-8 does not, and cost only their record.
codecs.register_error("streamer.spoil", lambda error: ("\udcff", error.end))


def is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


class Transcoder:
    """Converts a stream piece by piece, and refuses one that is plainly not in the encoding."""

    held = 0

    def __init__(self, name: str, encoding: str) -> None:
        self._name = name
        self._encoding = encoding
        self._head = b""
        self._decoder = None
        if not is_utf8(encoding):
            self._decoder = codecs.getincrementaldecoder(encoding)("streamer.spoil")

    def lines(self, raw: bytes) -> Iterator[bytes]:
        text = raw
        if self._decoder:
            try:
                text = self._decoder.decode(raw, not raw).encode(errors="surrogateescape")
            except UnicodeError as error:
                raise StreamerError(
                    f"{self._name} is not {self._encoding} ({error}); check --encoding"
                ) from None
        if len(self._head) < _SIGNATURE_LENGTH:
            self._head += raw[:_SIGNATURE_LENGTH]
            self._check_signature(self._head)
        if text:
            yield text

    def _check_signature(self, head: bytes) -> None:
        if self._decoder and head.startswith(codecs.BOM_UTF8):
            raise StreamerError(f"{self._name} is marked as UTF-8; leave out --encoding")
        if codecs.lookup(self._encoding).name.startswith(("utf-16", "utf-32")):
            return
        for signature, verdict in _NOT_TEXT.items():
            if re.match(signature, head):
                raise StreamerError(f"{self._name} {verdict}")
