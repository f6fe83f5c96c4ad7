"""An LZW encoder that chooses each pixel's colour as it goes.

The string being matched may go on with any colour that the dictionary has after it, or with
"hold", the transparent index that leaves the screen as it is; or a new string may start. Each
choice is a key, its cost above the code that it leads to, and the least key wins.
"""

import numpy as np

from farm.kernels.jit import helper, kernel
from farm.kernels.motion import RUN
from farm.kernels.shortlists import LENGTH, empty_list, nearest_listed, new_lists, put_on_list

CODE_BITS = 12
MAX_COST = (1 << 18) - 1
# The rows of a plan. Points are as in `kernels.shortlists`.
TARGET_XY, TARGET_Z, HOLD_KEY, RESTART_KEY = range(4)

_CODES = 1 << CODE_BITS
_BUCKETS, _SCRAMBLE, _NO_STRING = 2 * _CODES, 0x9E3779B1, -1
_NO_HOLD = MAX_COST << CODE_BITS  # Added to a key, it makes it lose.
_CHECKED_BYTES = 384  # How often a full dictionary is judged.
_CODE, _FREE, _WIDTH, _SIZE, _BITS, _COUNT = range(6)

Encoder = tuple[np.ndarray, ...]


@helper
def start_encoder(depth: int) -> Encoder:
    """An encoder for indices of `depth` bits, with an empty dictionary."""
    nodes = new_lists(_CODES)
    holds, births = np.empty(_CODES, np.int32), np.empty(_CODES, np.uint8)
    symbols, state = np.empty(_CODES, np.uint8), np.zeros(6, np.int64)
    clear = 1 << depth
    for root in range(clear + 1):
        _forget(nodes, holds, births, np.uint64(root))
        symbols[root] = root
    # The first string is the clear code. Nothing follows it, so the first pixel writes it.
    state[_CODE], state[_FREE], state[_WIDTH] = clear, clear + 1, depth + 1
    return nodes, holds, births, symbols, np.full(_BUCKETS, _NO_STRING, np.int64), state


@helper
def _forget(nodes: np.ndarray, holds: np.ndarray, births: np.ndarray, code: np.uint64) -> None:
    empty_list(nodes, code)
    holds[code], births[code] = _NO_HOLD, 0


@helper
def _put(out: np.ndarray, size: int, bits: int, count: int) -> tuple[int, int, int]:
    """Move the whole bytes of at most 23 bits to `out`, and return what is left."""
    out[np.uint64(size)], out[np.uint64(size + 1)] = bits & 255, bits >> 8 & 255
    return size + (count >> 3), bits >> (count & 24), count & 7


@helper
def encode_row(
    encoder: Encoder,
    plan: np.ndarray,
    active: np.ndarray,
    points: np.ndarray,
    depth: int,
    indices: np.ndarray,
    out: np.ndarray,
) -> None:
    """Choose a row of `indices` by its `plan`, and write the codes of the strings that end in it.

    `points` (3 x K) are the palette's, and hold is the index K.
    """
    nodes, holds, births, symbols, strings, state = encoder
    code, free, width = np.uint64(state[_CODE]), state[_FREE], state[_WIDTH]
    size, bits, count = state[_SIZE], state[_BITS], state[_COUNT]
    clear, hold = 1 << depth, points.shape[1]
    for x in range(np.uint64(len(indices))):
        if not active[x // np.uint64(RUN)] and holds[code] != _NO_HOLD:
            code, indices[x] = np.uint64(holds[code]), hold
            continue
        restart = plan[RESTART_KEY, x]
        xy, z = plan[TARGET_XY, x], plan[TARGET_Z, x]
        key = nearest_listed(nodes, code, xy, z, CODE_BITS, MAX_COST)
        key = min(key, np.int32(plan[HOLD_KEY, x] + holds[code]))
        if key < restart:
            code = np.uint64(key & (_CODES - 1))
            indices[x] = symbols[code]
            continue
        index = np.uint64(restart & 255)
        string = np.int64(code) << 8 | np.int64(index)
        bucket = np.uint64(string * _SCRAMBLE >> 19 & _BUCKETS - 1)
        if strings[bucket] >> CODE_BITS == string:  # A child that its node had no room for.
            code, indices[x] = np.uint64(strings[bucket] & _CODES - 1), index
            continue
        size, bits, count = _put(out, size, bits | np.int64(code) << count, count + width)
        if free < _CODES:
            _forget(nodes, holds, births, np.uint64(free))
            symbols[np.uint64(free)], strings[bucket] = index, string << CODE_BITS | free
            if np.int64(index) == hold:
                holds[code] = free
            else:  # The newest child replaces the oldest.
                put_on_list(nodes, code, births[code] & LENGTH - 1, points, int(index), free)
                births[code] += 1
            width += free == 1 << width
            free += 1
        else:
            size, bits, count = _put(out, size, bits | clear << count, count + width)
            for root in range(clear):
                _forget(nodes, holds, births, np.uint64(root))
            for slot in range(np.uint64(_BUCKETS)):
                strings[slot] = _NO_STRING
            free, width = clear + 2, depth + 1
        code = indices[x] = index
    state[_CODE], state[_FREE], state[_WIDTH] = code, free, width
    state[_SIZE], state[_BITS], state[_COUNT] = size, bits, count


@helper
def finish_encoder(encoder: Encoder, depth: int, out: np.ndarray) -> int:
    """Write the last string and the end code; return the bytes in `out`."""
    code, free, width, size, bits, count = encoder[-1]
    return _finish(out, code, free, width, size, bits, count, depth)


@kernel
def encode_exactly(
    first: np.ndarray,
    second: np.ndarray,
    depth: int,
    patient: bool,
    indices: np.ndarray,
    out: np.ndarray,
) -> int:
    """Encode N pixels that may each take either of two indices; return the bytes in `out`.

    A pixel takes its `second` only if that alone continues the string. `indices` gets the choices.
    A `patient` encoder keeps a full dictionary for as long as it does better than a new one did.
    """
    # An entry counts only if its string points back at it, so the table is never cleared.
    children, strings = np.zeros(_CODES << depth, np.uint16), np.zeros(_CODES, np.int32)
    clear = 1 << depth
    free, width = clear + 2, depth + 1
    size, bits, count = _put(out, 0, clear, width)
    code = np.int64(first[0])
    indices[0] = code
    began = checked = began_size = checked_size = 0
    usual = 0.0
    for at in range(1, len(first)):
        index = first[at]
        string = np.uint64(code << depth | index)
        child = children[string]
        if not (clear < child < free and strings[child] == string) and second[at] != index:
            other = np.uint64(code << depth | second[at])
            if clear < children[other] < free and strings[children[other]] == other:
                index, string, child = second[at], other, children[other]
        indices[at] = index
        if clear < child < free and strings[child] == string:
            code = np.int64(child)
            continue
        size, bits, count = _put(out, size, bits | int(code) << count, count + width)
        code = np.int64(index)
        if free < _CODES:
            children[string], strings[free] = free, string
            width += free == 1 << width
            free += 1
            checked, checked_size, usual = at, size, (size - began_size) / (at - began)
        elif not patient or size - checked_size >= _CHECKED_BYTES:
            if not patient or size - checked_size > usual * (at - checked):
                size, bits, count = _put(out, size, bits | clear << count, count + width)
                free, width, began, began_size = clear + 2, depth + 1, at, size
            checked, checked_size = at, size
    return _finish(out, int(code), free, width, size, bits, count, depth)


@kernel
def fill_plain_gaps(own: np.ndarray, holes: np.ndarray, hold: int, filled: np.ndarray) -> None:
    """Copy N `holes`, but take the `own` indices for each gap of held pixels that are all alike."""
    start, plain = 0, True
    for at in range(len(own) + 1):
        if at < len(own) and holes[at] == hold:
            filled[at] = hold
            plain &= own[at] == own[start]
            continue
        for gap in range(start if plain else at, min(at + 1, len(own))):
            filled[gap] = own[gap]
        start, plain = at + 1, True


@helper
def _finish(
    out: np.ndarray, code: int, free: int, width: int, size: int, bits: int, count: int, depth: int
) -> int:
    size, bits, count = _put(out, size, bits | code << count, count + width)
    width += free == 1 << width and free < _CODES
    size, bits, count = _put(out, size, bits | ((1 << depth) + 1) << count, count + width)
    out[size] = bits
    return size + (count > 0)
