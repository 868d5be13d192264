"""Fixed random mixtures of a series' channels, which let a one-channel encoder read them together.

The weights are a function of the numbers of channels and mixtures, and stored classifiers rely on
that. So they come from NumPy's legacy generator, whose stream is frozen.
"""

from functools import lru_cache

import numpy as np

MAX_MIXED = 8
MAX_PLAIN_CHANNELS = 256


@lru_cache(maxsize=8)
def mixing_matrix(channels: int, mixtures: int) -> np.ndarray:
    """(mixtures + plain channels, channels): the mixtures, then the channels as they are.

    A mixture has 1 to `MAX_MIXED` channels, and weights of unit length. Channels are dealt like
    cards, so that all are used about equally. Past `MAX_PLAIN_CHANNELS`, neighbours are averaged.
    """
    random, deck = np.random.RandomState(0), np.empty(0, int)
    mixed = np.zeros((mixtures, channels))
    for row in mixed:
        size = random.randint(1, min(channels, MAX_MIXED) + 1)
        if len(deck) < size:
            deck = random.permutation(channels)
        row[deck[:size]], deck = random.normal(size=size), deck[size:]
    kept = min(channels, MAX_PLAIN_CHANNELS)
    plain = np.arange(channels) * kept // channels == np.arange(kept)[:, None]
    unit = mixed / np.linalg.norm(mixed, axis=1, keepdims=True)
    return np.vstack([unit, plain / plain.sum(1, keepdims=True)])
