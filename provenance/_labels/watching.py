"""Wraps validators' methods while a capture is open. It never imports a validator: GX alone takes seconds."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NamedTuple

from provenance._labels import great_expectations, pandera
from provenance._labels.outcome import CurrentRecorder, Recorder


class _Hook(NamedTuple):
    owner: str
    method: str
    observe: Callable[[Recorder, Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]


_HOOKS = {
    "great_expectations.validator.validator": _Hook("Validator", "graph_validate", great_expectations.observe),
    "pandera.api.pandas.container": _Hook("DataFrameSchema", "validate", pandera.observe),
    "pandera.api.pandas.array": _Hook("SeriesSchema", "validate", pandera.observe),
}
_validating = ContextVar("validating", default=False)


def watch_validators(current: CurrentRecorder) -> Callable[[], None]:
    """Records what validators find, whether they are imported already or later. Returns the function that stops it."""
    watcher = _Watcher(current)
    sys.meta_path.insert(0, watcher)
    for name in _HOOKS:
        if module := sys.modules.get(name):
            watcher.patch(module)
    return watcher.stop


class _Watcher(MetaPathFinder):
    def __init__(self, current: CurrentRecorder) -> None:
        self._current = current
        self._originals: list[tuple[type, str, Any]] = []
        self._stopped = False

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _HOOKS:
            return None
        for finder in sys.meta_path:
            if not isinstance(finder, _Watcher) and hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path, target)
                if spec is not None and spec.loader is not None:
                    spec.loader = _PatchingLoader(spec, spec.loader, self.patch)
                    return spec
        return None

    def patch(self, module: ModuleType) -> None:
        hook = _HOOKS[module.__name__]
        owner: Any = getattr(module, hook.owner, object)
        original = vars(owner).get(hook.method)
        if self._stopped or original is None:
            return

        @functools.wraps(original)
        def validate(*args: Any, **kwargs: Any) -> Any:
            recorder = None if _validating.get() else self._current()
            if recorder is None:
                return original(*args, **kwargs)
            token = _validating.set(True)
            try:
                return hook.observe(recorder, original, args, kwargs)
            finally:
                _validating.reset(token)

        self._originals.append((owner, hook.method, original))
        setattr(owner, hook.method, validate)

    def stop(self) -> None:
        self._stopped = True
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]
        while self._originals:
            setattr(*self._originals.pop())


class _PatchingLoader(Loader):
    """Stands in for a module's loader until the module runs, and leaves no mark on it."""

    def __init__(self, spec: ModuleSpec, loader: Loader, patch: Callable[[ModuleType], None]) -> None:
        self._spec = spec
        self._loader = loader
        self._patch = patch

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._patch(module)
