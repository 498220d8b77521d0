"""Asset checks that the user asks for by name, and that carry their own diagnosis."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

import dagster as dg

import provenance
from xray_dagster._settings import CHECK, EXPLICIT, Watch
from xray_dagster._watch import callers_file, install


def build_check(
    asset: dg.AssetsDefinition | dg.SourceAsset | dg.AssetSpec | dg.AssetKey | str,
    rule: Any,
    *,
    name: str,
    description: str | None = None,
    blocking: bool = False,
    severity: dg.AssetCheckSeverity = dg.AssetCheckSeverity.ERROR,
) -> dg.AssetChecksDefinition:
    """Makes an asset check whose failure comes with the diagnosis, in its own description and metadata.

    Args:
        asset: One that loads as a pandas DataFrame. Pass its definition, not its key, for a result per partition.
        rule: What the rows must satisfy. Either a Great Expectations suite, or an expression for `DataFrame.eval`,
            such as `"qty > 0"`, or a function from the frame to a boolean for each row. A null counts as false.
        name: The check's name.
        description: Left out: the expression, or the suite's name.
        blocking: Whether a failure of severity ERROR stops the assets downstream.
        severity: That of a failure.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9_]+", name) or name == CHECK:
        raise provenance.XrayError(f"A check's name is letters, digits and _, and isn't {CHECK!r}. Not {name!r}.")
    is_suite = hasattr(rule, "expectations")
    if not (is_suite or isinstance(rule, str) or callable(rule)):
        raise provenance.XrayError(
            f"rule must be an ExpectationSuite, an expression or a function, not a {type(rule).__name__}."
        )
    if isinstance(asset, dg.AssetsDefinition) and len(asset.keys) != 1:
        raise provenance.XrayError(f"asset defines {len(asset.keys)} assets. Pass the key of one.")
    key = asset if isinstance(asset, dg.AssetKey | str) else asset.key
    validate: Callable[[Any, Any, str], dict[str, Any]] = _by_suite if is_suite else _by_row

    def check(frame):  # type: ignore[no-untyped-def]  # Dagster would take an annotation for the type to load
        failures = validate(_as_frame(frame, name), rule, name)
        return dg.AssetCheckResult(passed=not any(failures.values()), severity=severity, metadata=failures)

    is_installed = install()
    if is_installed:
        from xray_dagster._internals import node_of, quietly
    with quietly() if is_installed else nullcontext():
        definition = dg.asset_check(
            asset=dg.AssetKey.from_user_string(key) if isinstance(key, str) else key,
            name=name,
            description=description or _described(rule),
            blocking=blocking,
            partitions_def=getattr(asset, "partitions_def", None),
        )(check)
    if is_installed:
        EXPLICIT[node_of(definition)] = Watch(caller=callers_file())
    return definition


def _described(rule: Any) -> str | None:
    if isinstance(rule, str):
        return f"Every row has `{rule}`."
    return f"The expectation suite {rule.name}." if hasattr(rule, "expectations") else None


def _as_frame(value: Any, check: str) -> Any:
    import pandas as pd

    if isinstance(value, Mapping) and value and all(isinstance(each, pd.DataFrame) for each in value.values()):
        return pd.concat(value.values())  # several partitions
    if not isinstance(value, pd.DataFrame):
        raise provenance.XrayError(f"{check} checks a pandas DataFrame, but its asset is a {type(value).__name__}.")
    return value


def _by_suite(frame: Any, suite: Any, _: str) -> dict[str, Any]:
    from provenance._labels.great_expectations import validate_frame

    results = validate_frame(frame, suite.expectations)
    return {"failed expectations": sum(not success for success in results.values())}


def _by_row(frame: Any, rule: Any, check: str) -> dict[str, Any]:
    import pandas as pd

    from provenance._session.boundary import label_by_mask

    verdicts = frame.eval(rule) if isinstance(rule, str) else rule(frame)
    if isinstance(verdicts, pd.Series) and not verdicts.index.equals(frame.index):
        raise provenance.XrayError(f"The rule of {check} must keep the frame's rows, in their order.")
    is_boolean = pd.api.types.is_list_like(verdicts) and getattr(verdicts, "ndim", 1) == 1
    if not is_boolean or len(verdicts) != len(frame) or pd.api.types.infer_dtype(verdicts) not in ("boolean", "empty"):
        raise provenance.XrayError(f"The rule of {check} must give True or False for each row.")
    wrong = ~pd.array(verdicts, dtype="boolean").to_numpy(dtype=bool, na_value=False)
    if wrong.any():
        label_by_mask(check, frame, verdicts, wrong)
    return {"failing rows": int(wrong.sum())}
