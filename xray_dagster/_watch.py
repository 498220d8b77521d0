"""The one line. It runs each time that the definitions are loaded, so it does no I/O and imports nothing heavy."""

from __future__ import annotations

import inspect
import logging
import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, TypeVar

import dagster as dg

import provenance
from xray_dagster._settings import CHECK, DECLARING, OP_JOBS, Watch

if TYPE_CHECKING:
    from xray_dagster._internals import Observer, Step

T = TypeVar("T")
log = logging.getLogger("xray_dagster")
_DESCRIPTION = "When a check fails or the asset raises, says which asset, line and rows are to blame."


def watch(
    defs: T,
    *,
    pipeline: str | None = None,
    store: str | os.PathLike[str] | None = None,
    mask: Iterable[str] | None = (),
    values: bool = True,
    ui_url: str | None = None,
) -> T:
    """Captures the lineage of every asset, check and job, and gives each asset the check `xray`.

    Returns new definitions. Calling it again takes in what was merged in since, and keeps earlier arguments.

    Args:
        defs: `Definitions`, or a function under `@dg.definitions`.
        pipeline: The name under which runs are stored. Left out: the code location's.
        store: A path or an fsspec URL. Left out: `$XRAY_STORE`, or `xray` under Dagster's storage folder.
        mask: Names or patterns of columns whose values must reach neither the store nor the report.
        values: False stores lineage and no cell values at all.
        ui_url: Where `xray ui` is served, for links. Left out: `$XRAY_UI_URL`, or its default address.
    """
    if not install():
        return defs
    if pipeline is not None and not (isinstance(pipeline, str) and pipeline):
        raise provenance.XrayError(f"pipeline must be a string that isn't empty, not {pipeline!r}.")
    if ui_url is not None and not str(ui_url).startswith(("http://", "https://")):
        raise provenance.XrayError(f"ui_url must begin with http:// or https://, unlike {ui_url!r}.")
    patterns = (mask,) if isinstance(mask, str) else tuple(mask or ())
    watched: T = _watched(defs, Watch(pipeline, store, patterns, values, ui_url, callers_file()))
    return watched


def install() -> bool:
    """Wraps Dagster's steps. If that can't be done, warns and returns False."""
    if not hasattr(provenance, "XrayError"):
        log.warning(
            "pipeline-xray is off: `import provenance` finds the unrelated PyPI project of that name. "
            "Uninstall that one, and install pipeline-xray again."
        )
        return False
    try:
        from xray_dagster import _internals
    except (ImportError, AttributeError) as error:
        message = f"pipeline-xray is off, since Dagster {dg.__version__} doesn't fit: {error}. Jobs run as usual."
        try:
            warnings.warn(message, provenance.XrayWarning, stacklevel=3)
        except provenance.XrayWarning:  # warnings are errors here
            log.warning(message)
        return False
    _internals.install(_observe)
    return True


def callers_file() -> str:
    """Of the code that called the function that asks."""
    frame: Any = inspect.currentframe()
    return PurePath(frame.f_back.f_back.f_code.co_filename).name


def _observe(step: Step) -> Observer | None:
    try:
        if step.watch is None:
            return None
        from xray_dagster._capture import observe  # pandas, which a step that isn't watched may do without

        return observe(step, step.watch)
    except Exception:
        if os.environ.get("XRAY_STRICT") == "1":
            raise
        log.warning("pipeline-xray can't capture this step, which runs as usual.", exc_info=True)
        return None


def _watched(defs: Any, settings: Watch) -> Any:
    from xray_dagster import _internals

    if lazy := _internals.mapped_lazily(defs, lambda loaded: _watched(loaded, settings)):
        return lazy
    if not isinstance(defs, dg.Definitions):
        raise provenance.XrayError(
            f"watch() takes Definitions, not a {type(defs).__name__}. Write watch(dg.Definitions(assets=[...]))."
        )
    theirs = []
    for check in defs.asset_checks or ():
        if earlier := DECLARING.get(_internals.node_of(check)):
            settings = _merged(settings, earlier)
        else:
            theirs.append(check)
    assets, ops = _internals.members(_internals.with_checks(defs, theirs))
    made = [each for each in assets if isinstance(each, dg.AssetsDefinition)]
    settings = replace(settings, keys=frozenset().union(*(each.keys | each.check_keys for each in made)))
    for job, op in ops:
        OP_JOBS.setdefault(op, {})[job] = settings
    return _internals.with_checks(defs, [*theirs, *_declared(_checkable(assets, settings), settings)])


def _merged(settings: Watch, earlier: Watch) -> Watch:
    return replace(
        settings,
        pipeline=settings.pipeline or earlier.pipeline,
        store=settings.store or earlier.store,
        mask=tuple(dict.fromkeys([*earlier.mask, *settings.mask])),
        values=settings.values and earlier.values,
        ui_url=settings.ui_url or earlier.ui_url,
    )


def _checkable(assets: list[Any], settings: Watch) -> dict[dg.AssetKey, dg.PartitionsDefinition | None]:
    """The assets that are made here, and external ones that are checked here. A user's own `xray` check stands."""
    from xray_dagster._internals import is_materializable

    checked = {key.asset_key for key in settings.keys if isinstance(key, dg.AssetCheckKey)}
    found: dict[dg.AssetKey, dg.PartitionsDefinition | None] = {}
    for each in assets:
        if isinstance(each, dg.AssetsDefinition):
            found |= {s.key: s.partitions_def for s in each.specs if is_materializable(each) or s.key in checked}
        elif isinstance(each, dg.AssetSpec | dg.SourceAsset) and each.key in checked:
            found[each.key] = each.partitions_def
    return {key: found[key] for key in sorted(found) if dg.AssetCheckKey(key, CHECK) not in settings.keys}


def _declared(
    assets: dict[dg.AssetKey, dg.PartitionsDefinition | None], settings: Watch
) -> Iterator[dg.AssetsDefinition]:
    """One op for each partitions definition. Results come from the assets' own steps, so it has little to do."""
    from xray_dagster._internals import declare_checks, quietly

    groups = defaultdict(list)
    for key, partitions in assets.items():
        groups[partitions].append(key)
    seen: Counter[str] = Counter()
    for partitions, keys in groups.items():
        kind = type(partitions).__name__.removesuffix("PartitionsDefinition").lower() if partitions else ""
        seen[kind] += 1
        name = "_".join(filter(None, ["xray_checks", kind, str(seen[kind]) * (seen[kind] > 1)]))
        with quietly():  # partitioned checks are a preview feature, which the user didn't ask for
            specs = [
                dg.AssetCheckSpec(CHECK, asset=k, description=_DESCRIPTION, partitions_def=partitions) for k in keys
            ]
        outputs = _by_output_name(specs)
        out = {output: dg.Out(dg.Nothing, is_required=False, io_manager_key="xray_nothing") for output in outputs}
        op = dg.op(name=name, out=out, description="Declares the `xray` checks.")(_nothing)
        DECLARING[op] = settings
        yield declare_checks(op, outputs, {"xray_nothing": _no_storage})


def _by_output_name(specs: list[dg.AssetCheckSpec]) -> dict[str, dg.AssetCheckSpec]:
    """Keys such as `a-b` and `a_b` have one identifier."""
    named: dict[str, dg.AssetCheckSpec] = {}
    for spec in specs:
        name = "".join(c if c.isascii() and c.isalnum() else "_" for c in "__".join([*spec.asset_key.path, CHECK]))
        while name in named:
            name += "_"
        named[name] = spec
    return named


def _nothing() -> Iterator[Any]:
    yield from ()


@dg.io_manager(description="For the `xray` checks, which store nothing.")
def _no_storage(_: dg.InitResourceContext) -> dg.IOManager:
    """The user's own may open a database, and the multiprocess executor refuses `mem_io_manager` by identity."""
    return dg.InMemoryIOManager()  # type: ignore[no-untyped-call]
