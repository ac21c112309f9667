"""How a source writes the numbers and dates that can be read in more than one way."""

from typing import NamedTuple

from streamer.codecs.settings import InputSettings


class Spelling(NamedTuple):
    decimal: str = "."
    sure_of_decimal: bool = False  # if not, 1,234 is refused where `decimal` is a point
    time_format: str | None = None
    day_first: bool | None = None  # with None, 01/02/2024 is refused

    @staticmethod
    def of(settings: InputSettings, usual_decimal: str = ".") -> "Spelling":
        return Spelling(
            settings.decimal or usual_decimal, settings.decimal is not None, settings.time_format
        )
