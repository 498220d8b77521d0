"""Ways in which values can look out of place beside others. Each test flags rows of `ours`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

from provenance._diagnosis.rows.sheet import Sheet, as_numbers, family, spread_over
from provenance._diagnosis.rows.twins import loosely
from provenance._diagnosis.search.facets import shapes
from provenance._graph.rowmaps import Flags, Rows

_FEWEST = 5  # other values, below which nothing can look odd
_BINS = 48


def _none(ours: pd.Series) -> Flags:
    return np.zeros(len(ours), dtype=bool)


def _numbers(ours: pd.Series, others: pd.Series) -> tuple[Rows, Rows] | None:
    if family(ours) not in ("number", "time") or family(ours) != family(others):
        return None
    mine, theirs = as_numbers(ours), as_numbers(others)
    if mine is None or theirs is None or np.isfinite(theirs).sum() < _FEWEST:
        return None
    return mine, theirs[np.isfinite(theirs)]


def outlying(ours: pd.Series, others: pd.Series) -> Flags:
    """Beyond the others' range by more than its width, or, if they are all positive, a fifth of the smallest."""
    if (numbers := _numbers(ours, others)) is None:
        return _none(ours)
    mine, theirs = numbers
    low, high = np.quantile(theirs, [0.01, 0.99])
    if low == high:
        return _none(ours)
    beyond = (mine < 2 * low - high) | (mine > 2 * high - low) | ((low > 0) & (mine < low / 5))
    return np.asarray(beyond & ((mine < theirs.min()) | (mine > theirs.max())))


def placeholder(ours: pd.Series, others: pd.Series) -> Flags:
    """One value, shared by many rows, past the end of a scale on which the others vary: 0, -1 or 9999."""
    if (numbers := _numbers(ours, others)) is None:
        return _none(ours)
    mine, theirs = numbers
    distinct, counts = np.unique(theirs, return_counts=True)
    beyond = mine[(mine < distinct[0]) | (mine > distinct[-1])]
    if len(distinct) < 8 or len(beyond) < 3:
        return _none(ours)
    values, repeats = np.unique(beyond, return_counts=True)
    value, end = values[repeats.argmax()], slice(4) if values[repeats.argmax()] < distinct[0] else slice(-4, None)
    is_apart = np.abs(distinct[end] - value).min() > 1.5 * np.diff(distinct[end]).mean()
    is_spike = repeats.max() > 3 * counts[end].max()
    return mine == value if repeats.max() > 0.8 * len(beyond) and (is_apart or is_spike) else _none(ours)


def empty(ours: pd.Series, others: pd.Series) -> Flags:
    """Null, where the others hardly ever are."""
    return ours.isna().to_numpy() if len(others) >= _FEWEST and others.isna().mean() < 0.02 else _none(ours)


def respelled(ours: pd.Series, others: pd.Series) -> Flags:
    """Another's value but for case, blanks, punctuation or leading zeros."""
    if family(ours) != "text" or family(others) != "text":
        return _none(ours)
    known = pd.Series(others.dropna().unique())
    unseen = pd.Series(ours[~ours.isin(known)].dropna().unique())
    if not len(unseen) or not len(known):
        return _none(ours)
    return np.asarray(ours.isin(unseen[loosely(unseen).isin(loosely(known))]))


def misshapen(ours: pd.Series, others: pd.Series) -> Flags:
    """In a pattern of digits and letters that none of the others has, where they keep to a few."""
    if family(ours) != "text" or family(others) != "text":
        return _none(ours)
    known, mine = (pd.Series(each.dropna().unique(), dtype="string[pyarrow]") for each in (others, ours))
    patterns = shapes(known.iloc[spread_over(len(known), 2_000)]).value_counts()
    if not len(known) or len(others) < _FEWEST or (patterns == 1).sum() > max(0.03 * patterns.sum(), len(known) == 1):
        return _none(ours)
    return np.asarray(ours.isin(mine[~shapes(mine).isin(patterns.index)].tolist()))


ODDITIES: dict[str, Callable[[pd.Series, pd.Series], Flags]] = {
    "outlying": outlying,
    "placeholder": placeholder,
    "empty": empty,
    "respelled": respelled,
    "misshapen": misshapen,
}


def shift(ours: pd.Series, others: pd.Series) -> float:
    """The Kolmogorov-Smirnov distance between two sets of numbers, less what chance would give."""
    if (numbers := _numbers(ours, others)) is None:
        return 0.0
    mine, theirs = np.sort(numbers[0][np.isfinite(numbers[0])]), np.sort(numbers[1])
    if not len(mine):
        return 0.0
    return max(0.0, distance(mine, theirs) - 1.4 * (1 / len(mine) + 1 / len(theirs)) ** 0.5)


def distance(first: Rows, second: Rows) -> float:
    """The Kolmogorov-Smirnov statistic of two sorted samples."""
    points = np.concatenate([first, second])
    shares = [np.searchsorted(sample, points, "right") / len(sample) for sample in (first, second)]
    return float(np.abs(shares[0] - shares[1]).max())


def off_relation(sheet: Sheet, name: str, selected: Flags) -> tuple[float, str]:
    """The share of the selected rows whose `name` isn't what another column leads one to expect, and that column."""
    if family(sheet.coded(name).distinct) not in ("number", "time") or np.count_nonzero(~selected) < 30:
        return 0.0, ""
    ranks = sheet.coded(name).codes
    present = ranks < len(sheet.coded(name).distinct)
    counts = np.bincount(ranks[present & ~selected], minlength=ranks.max(initial=0) + 1)
    levels = (np.cumsum(counts) - counts / 2)[ranks] / max(counts.sum(), 1)  # by rank, so that any scale will do
    best = 0.0, ""
    for other in sheet.readable()[:40]:
        codes, distinct = sheet.coded(other)
        if other == name or len(distinct) < 2:
            continue
        if family(distinct) in ("number", "time") and len(distinct) > len(codes) / 8:
            codes = codes * _BINS // len(distinct)
        best = max(best, (_off_share(levels[present], codes[present], selected[present]), other))
    return best


def _off_share(levels: Rows, groups: Rows, selected: Flags) -> float:
    sizes = np.bincount(groups[~selected], minlength=groups.max(initial=0) + 1)
    judged = sizes[groups] >= 3
    if np.count_nonzero(judged & selected) < max(3, 0.3 * selected.sum()) or not (judged & ~selected).any():
        return 0.0
    means = np.bincount(groups[~selected], levels[~selected], len(sizes)) / np.maximum(sizes, 1)
    errors = np.abs(levels - means[groups])
    usual = np.quantile(errors[judged & ~selected], 0.95)
    return float(np.mean(errors[judged & selected] > 1.5 * usual + 0.01)) if usual < 0.3 else 0.0
