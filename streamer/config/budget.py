"""How `memory` is shared out."""

from typing import NamedTuple

_PROGRAM, _PROGRAM_ON_KAFKA = 280e6, 550e6  # libraries, kernels, and input that is not yet decoded
_LEAST_SPARE = 0.2  # of a budget that the program alone would fill
_LEAST_BATCH = 16e6  # in less, a batch's fixed costs would outweigh its work


class Budget(NamedTuple):
    """Bytes for each use. The quarter that is left serves output, checkpoints and scans."""

    whole: int
    program: float
    keys: float  # past this, the coldest go to disk
    batch: float  # a batch's fields and predictions, and the rows that it brings in or grows

    @staticmethod
    def of(memory: int, on_kafka: bool) -> "Budget":
        program = _PROGRAM_ON_KAFKA if on_kafka else _PROGRAM
        spare = max(memory - program, _LEAST_SPARE * memory)
        return Budget(memory, program, 0.6 * spare, max(0.15 * spare, _LEAST_BATCH))
