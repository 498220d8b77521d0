"""What a diagnosis costs, in bits (Wang, Dong and Meliou, "Data X-Ray", SIGMOD 2015)."""

import math
from typing import Any

import numpy as np
import numpy.typing as npt

Ints = npt.NDArray[np.integer[Any]]
Floats = npt.NDArray[np.float64]

ALPHA = 0.1
# The paper's price of a feature, and five bits more: without them, one random table in fifty has a "cause".
FEATURE_BITS = math.log2(1 / ALPHA) + 5


def _x_log_x(counts: Any) -> Any:
    return counts * np.log2(np.maximum(counts, 1))


def entropy(errors: Any, rows: Any) -> Any:
    """The bits that say which of `rows` rows are the `errors` wrong ones. Takes counts or arrays of them."""
    return _x_log_x(rows) - _x_log_x(errors) - _x_log_x(rows - errors)


def feature_cost(errors: Any, rows: Any, alpha: float = ALPHA) -> Any:
    """The paper's cost of a feature: a fixed price, and more the less its rows agree."""
    return math.log2(1 / alpha) + entropy(errors, rows)


def gain(errors: Any, rows: Any, all_errors: int, all_rows: int) -> Any:
    """The bits saved by giving these rows an error rate of their own. Nothing, unless it is above the others'."""
    saved = entropy(all_errors, all_rows) - entropy(errors, rows) - entropy(all_errors - errors, all_rows - rows)
    return saved * (errors * float(all_rows) > rows * float(all_errors))
