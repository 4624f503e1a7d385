"""BM25F, arranged so that a posting's gain is known as soon as its tool is indexed."""

import numpy as np
from numpy.typing import NDArray

from toolcrib_search.arrays import Floats, Ints

K1 = 1.2
B = 0.75
# For each of FIELDS. Fixed lengths stand in for the catalog's means, which any change would move.
FIELD_WEIGHTS = np.array([3, 2, 1.5, 0.7, 0.4], np.float32)
TYPICAL_LENGTHS = np.array([3, 2, 12, 16, 24], np.float32)


def gains(counts: NDArray[np.uint8], docs: Ints) -> Floats:
    """What each posting is worth, given its count in each field and its tool."""
    frequency = np.zeros(len(docs))
    for count, weight, typical in zip(counts.T, FIELD_WEIGHTS, TYPICAL_LENGTHS, strict=True):
        damping = 1 - B + B * np.bincount(docs, count) / typical
        frequency += count * (weight / damping)[docs]
    return (frequency * (K1 + 1) / (frequency + K1)).astype(np.float32)


def idf(frequencies: Ints, size: int) -> Floats:
    """Rarity from 0 to 1, so that scores mean the same in catalogs of any size."""
    size += 20  # in a handful of tools, no word has shown itself to be common
    return np.asarray(np.log((size + 1) / (frequencies + 0.5)) / np.log(2 * size + 2), np.float32)
