"""Settings that say how records are written."""

from typing import Literal

from streamer.families.settings import Section


class InputSettings(Section, frozen=True, kw_only=True):
    """Each is a top-level setting, and a flag of the same name."""

    format: Literal["jsonl", "csv", "avro"] | None = None  # by extension, else jsonl
    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    time_format: str | None = None  # as for strptime
    follow: bool = False
