"""A cache from 32-bit keys to bytes, which answers 64 questions at once and never wrongly.

The top bits of a scrambled key choose a slot, which keeps its lowest 24 bits above the answer.
"""

import numpy as np

from farm.kernels.lanes import LANES, Lanes, gather, lane_helper, lane_numbers, mask_bits, store

ENTRY_SLOT_BITS = 15
_SCRAMBLE = 0x1E3779B1  # Odd, so a product names one key.


@lane_helper
def clear_cache(cache: np.ndarray, slot_bits: int) -> None:
    """Fill 2 ** slot_bits int32 slots, at least 512, with what none of their keys could leave."""
    for slot in range(0, len(cache), LANES):
        store(cache, slot, (-1 - slot - lane_numbers()) << 40 - slot_bits)


@lane_helper
def look_up(cache: np.ndarray, slot_bits: int, keys: Lanes) -> tuple[Lanes, int]:
    """The answers, and a bit for each lane whose answer is not known."""
    slots = gather(cache, keys * _SCRAMBLE >> 32 - slot_bits)
    return slots & 255, ~mask_bits((slots & -256) == keys * _SCRAMBLE << 8)


@lane_helper
def remember(cache: np.ndarray, slot_bits: int, key: int, answer: int) -> None:
    scrambled = key * _SCRAMBLE & 0xFFFFFFFF
    cache[np.uint64(scrambled >> 32 - slot_bits)] = scrambled << 8 | answer


@lane_helper
def find_entries(
    colors: Lanes, palette: np.ndarray, table: np.ndarray, scramble: int
) -> tuple[Lanes, Lanes]:
    """The indices of packed colours by a hash table of the packed palette, and which are right."""
    indices = gather(table, colors * scramble >> 32 - ENTRY_SLOT_BITS) & 255
    return indices, gather(palette, indices) == colors
