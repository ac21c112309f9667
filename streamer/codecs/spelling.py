"""How a source writes the numbers and dates that can be read in more than one way."""

from typing import NamedTuple

from streamer.codecs.settings import InputSettings


class Spelling(NamedTuple):
    """It starts from the settings; a file's first records may settle the rest."""

    decimal: str = "."
    sure_of_decimal: bool = False  # if not, 1,234 is refused where `decimal` is a point
    time_format: str | None = None
    day_first: bool | None = None  # with None, 01/02/2024 is refused
    timezone: str = "UTC"

    @staticmethod
    def of(settings: InputSettings) -> "Spelling":
        mark = settings.decimal
        return Spelling(mark or ".", bool(mark), settings.time_format, None, settings.timezone)
