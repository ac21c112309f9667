"""The access logs of Apache and nginx."""

import numpy as np

from streamer.codecs.cells import NUMBER, Cells, with_room
from streamer.codecs.faults import NOT_COMBINED
from streamer.codecs.logs.lines import LogLines, only, partition
from streamer.codecs.machine import byte_at
from streamer.codecs.text import MINUS, QUOTE, ZERO, skip_digits
from streamer.columns import Bools, Bytes, Ints, Texts
from streamer.jit import kernel

_FIELDS = ["client", "user", "time", "method", "path", "status", "bytes", "referer", "agent"]


class Combined(LogLines):
    """The common and combined log formats. Whatever a server adds after them is ignored.

    Lines are cut at the formats' fixed marks, which takes a fifth of a regular expression's time.
    """

    mismatch = NOT_COMBINED

    def read(self, lines: Texts) -> tuple[Bools, dict[str, Cells]]:
        client, _, rest = partition(lines, b" ")
        identity, _, rest = partition(rest, b" ")
        user, _, rest = partition(rest, b" [")
        time, _, rest = partition(rest, b'] "')
        request, _, rest = partition(rest, b'" ')
        status, _, rest = partition(rest, b" ")
        size, _, rest = partition(rest, b" ")
        combined = (rest.lengths > 0) & (rest.data[rest.starts] == QUOTE)
        referer, _, rest = partition(
            only(rest._replace(starts=rest.starts + combined), combined), b'" "'
        )
        agent, closed, _ = partition(rest, b'"')
        method, is_request, rest = partition(request, b" ")  # or else it is what a scanner sent
        path = partition(rest, b" HTTP/")[0]

        fits = _are_integers(status) & (status.lengths == 3) & (closed | ~combined)
        fits &= _are_integers(size) | _are_dashes(size)
        # A field before the client, such as the virtual host, would pass for it.
        fits &= _are_dashes(identity) | ~partition(user, b" ")[1]
        parts = client, user, time, only(method, is_request), path, status, size, referer, agent
        cells = {
            name: Cells.of(only(part, fits & ~_are_dashes(part)))
            for name, part in zip(_FIELDS, parts, strict=True)
            if name in self.fields
        }
        if "status" in cells:
            cells["status"] = Cells.of(cells["status"].texts, NUMBER)
        if "bytes" in cells:  # for none, Apache writes a dash
            size = only(size, fits).packed()
            size.data[size.data == MINUS] = ZERO
            cells["bytes"] = Cells.of(size._replace(data=with_room(size.data)), NUMBER)
        return fits, cells

    def names(self, lines: Texts) -> list[str]:
        return _FIELDS.copy()


def _are_dashes(texts: Texts) -> Bools:
    found: Bools = (texts.lengths == 1) & (texts.data[texts.starts] == MINUS)
    return found


def _are_integers(texts: Texts) -> Bools:
    _check_integers(*texts, found := np.empty(texts.size, np.bool_))
    return found


@kernel
def _check_integers(data: Bytes, starts: Ints, ends: Ints, found: Bools) -> None:
    for i in range(len(found)):
        plain = ends[i] - starts[i] == 1 or byte_at(data, starts[i]) != ZERO  # as in JSON
        found[i] = starts[i] < ends[i] == skip_digits(data, starts[i], ends[i]) and plain
