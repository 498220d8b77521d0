"""What one would do without the product: fit a depth-3 decision tree to the labels, on the final table alone."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from benchmarks.faults.model import Finding, Mask, Mode
from benchmarks.faults.truth import Case, Labels

COMMON_VALUES = 40


class Feature(NamedTuple):
    values: "pd.Series[float]"
    left_side: str  # SQL to compare with a threshold; for an indicator, the whole condition
    indicator: bool

    def above(self, threshold: float) -> str:
        return f"coalesce({self.left_side if self.indicator else f'{self.left_side} > {threshold}'}, FALSE)"


def features(table: pd.DataFrame, wrong: Mask) -> Iterator[Feature]:
    for name in table.columns:
        column, quoted = table[name], f'"{name}"'
        if column.hasnans:
            yield Feature(column.isna().astype(float), f"{quoted} IS NULL", True)
        if pd.api.types.is_datetime64_any_dtype(column):
            days = (column - pd.Timestamp(0, tz=column.dt.tz)).dt.total_seconds() / 86400
            yield Feature(days.fillna(-1e30), f"epoch({quoted}) / 86400", False)
        elif pd.api.types.is_numeric_dtype(column):
            yield Feature(column.astype(float).fillna(-1e30).clip(-1e30, 1e30), f"{quoted}::DOUBLE", False)
        else:
            common = [rows.value_counts().index[:COMMON_VALUES] for rows in (column, column[wrong])]
            for value in dict.fromkeys([*common[0], *common[1]]):
                literal = str(value).replace("'", "''")
                yield Feature((column == value).astype(float), f"{quoted} = '{literal}'", True)


def labelled_table(case: Case, labels: Labels) -> tuple[pd.DataFrame, Mask]:
    """The final table and its labels; when rows are missing, the keys that are there next to those that aren't."""
    if labels.missing.empty:
        return case.final.reset_index(drop=True), labels.wrong
    table = pd.concat([case.final[labels.missing.columns], labels.missing], ignore_index=True)
    return table, np.concatenate([labels.wrong, np.ones(len(labels.missing), dtype=bool)])


def diagnose(case: Case, mode: Mode) -> tuple[list[Finding], dict[str, float]]:
    """The findings are all the suspect leaves together, then each branch that holds only suspect leaves."""
    start = time.perf_counter()
    table, wrong = labelled_table(case, case.labels(mode.complete))
    columns = list(features(table, wrong))
    matrix = np.column_stack([feature.values.to_numpy("float32") for feature in columns])
    model = DecisionTreeClassifier(max_depth=3, class_weight="balanced", min_impurity_decrease=0.02, random_state=0)
    tree = model.fit(matrix, wrong).tree_

    def suspects(node: int, path: list[str]) -> list[list[str]]:
        if tree.children_left[node] < 0:
            return [path] if path and tree.value[node, 0, 1] > 0.5 else []
        above = columns[tree.feature[node]].above(tree.threshold[node])
        low, high = [*path, f"NOT {above}"], [*path, above]
        found = suspects(tree.children_left[node], low) + suspects(tree.children_right[node], high)
        return [path] if found == [low, high] else found

    branches = [" AND ".join(path) for path in suspects(0, [])]
    predicates = [" OR ".join(f"({branch})" for branch in branches), *branches] if len(branches) > 1 else branches
    return [Finding(None, sql) for sql in predicates], {"diagnose": time.perf_counter() - start}
