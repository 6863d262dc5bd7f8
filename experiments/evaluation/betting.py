"""Finite-sample tests for the mean of shares that lie between 0 and 1, by betting against a limit.

A bettor stakes the same part of their wealth on every share. If the limit were the true mean the bet would be
fair, and the chance that any stake multiplies their wealth by 1 / level is at most the level. That holds for
the best stake in hindsight too (Ming, Shen and Wang 2026), for independent shares of any distribution.
"""

from collections.abc import Callable

import numpy as np

_TINY = 1e-9


def evidence_below(shares: np.ndarray, limit: float) -> float:
    """Measure the evidence that the true mean of `shares` is below `limit`.

    Returns:
        The log of the wealth that the best stake wins, so that `exp(-evidence)` is a p-value. It does not
        depend on the order of the shares, and falls or stays when any of them rises.
    """
    gains = (limit - np.asarray(shares, float)) / (1 - limit)

    def slope(stake: float) -> float:
        return float(np.sum(gains / (1 + stake * gains)))

    if slope(0) <= 0:
        return 0.0
    # A share of 1 loses the whole stake, so a little is always held back.
    highest_stake = 1 - _TINY
    stake = highest_stake if slope(highest_stake) >= 0 else _root(slope, 0, highest_stake)
    return float(np.log1p(stake * gains).sum())


def evidence_above(shares: np.ndarray, limit: float) -> float:
    """Measure the evidence that the true mean of `shares` is above `limit`, as `evidence_below` does."""
    return evidence_below(1 - np.asarray(shares, float), 1 - limit)


def evidence_needed(level: float) -> float:
    """Give the evidence that chance alone reaches with a probability of at most `level`."""
    return float(-np.log(level))


def upper_bound(shares: np.ndarray, level: float) -> float:
    """Find the lowest limit that the mean of `shares` is shown to be below at `level`, or else 1."""

    def surplus(limit: float) -> float:
        return evidence_below(shares, limit) - evidence_needed(level)

    if surplus(1 - _TINY) < 0:
        return 1.0
    return _root(surplus, _TINY, 1 - _TINY)


def _root(function: Callable[[float], float], low: float, high: float) -> float:
    # Imported here, since advice loads this module and must start quickly.
    from scipy.optimize import brentq

    return float(brentq(function, low, high))  # pyright: ignore[reportArgumentType]
