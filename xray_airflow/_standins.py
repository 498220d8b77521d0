"""Tells the store what only Airflow knows: which tasks ran and left no lineage, and whose lineage is out of date.

Each gets a segment without steps, which stands in for it. So a later diagnosis, from the shell or after a mark, knows
as much as the one in the run; and when the task runs again, its own segment supersedes the stand-in.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from provenance._errors import NotFoundError
from provenance._graph import Attempt, Gap, Graph, Segment, current_segments
from provenance._store import Store, new_id
from xray_airflow._capture import DIAGNOSIS, partition_of
from xray_airflow._kinds import is_traced, why_untraced

Key = tuple[str, int | None]  # a task, and a map index
_ENTRY = "stand-in "
_RAN = ("success", "failed")


class _StandIn(NamedTuple):
    gaps: tuple[Gap, ...] = ()
    error: str | None = None


def record_unseen_tasks(store: Store, context: Any) -> None:
    dag, run_id = context["dag"], context["run_id"]
    # States come first: a task that has ended by then has already saved.
    states = _by_key(dag, context["ti"].get_task_states(dag_id=dag.dag_id, run_ids=[run_id]).get(run_id, {}))
    try:
        listed = store.segments(dag.dag_id, run_id)
    except NotFoundError:
        listed = []
    segments = current_segments(filter(None, map(Graph(store).segment, listed)))
    latest = {(s.attempt.task, s.attempt.map_index): s for s in segments if not s.attempt.implicit}
    saved = {key: segment for key, segment in latest.items() if not segment.attempt.entry.startswith(_ENTRY)}

    wanted = {key: _StandIn() for key in latest.keys() - saved.keys()}
    wanted |= dict(_outdated(dag, states, saved, latest))
    wanted |= dict(_unseen(dag, states, saved, store.files.location))
    for (task, index), stand_in in wanted.items():
        before = latest.get((task, index))
        if before is None or (task, index) in saved or (before.gaps, before.error) != stand_in:
            attempt = Attempt(dag.dag_id, run_id, task, _ENTRY + new_id(), None, index, partition_of(context))
            writer, now = store.begin(attempt), datetime.now(UTC).isoformat(timespec="milliseconds")
            writer.commit(Segment(writer.id, attempt, now, now, {}, gaps=stand_in.gaps, error=stand_in.error))


def _by_key(dag: Any, states: Mapping[str, str | None]) -> dict[Key, str | None]:
    """Airflow calls index 3 of the mapped task `load` "load_3"."""
    found: dict[Key, str | None] = {}
    for name, state in states.items():
        task, _, index = name.rpartition("_")
        if index.isdigit() and task in dag.task_dict and dag.task_dict[task].get_needs_expansion():
            found[task, int(index)] = state
        if name in dag.task_dict:
            found[name, None] = state
    return found


def _outdated(
    dag: Any, states: Mapping[Key, str | None], saved: Mapping[Key, Segment], latest: Mapping[Key, Segment]
) -> Iterator[tuple[Key, _StandIn]]:
    """Tasks that were cleared and then didn't run again. What they checked earlier no longer counts."""
    for key, segment in latest.items():
        if key[0] not in dag.task_dict:
            continue  # named by the user's own `provenance.capture`
        state = states.get(key)
        if state == "upstream_failed":
            yield key, _StandIn(error="a failure upstream")
        elif key in saved and (state == "removed" or (state == "skipped" and _is_overtaken(dag, segment, saved))):
            yield key, _StandIn()


def _is_overtaken(dag: Any, segment: Segment, saved: Mapping[Key, Segment]) -> bool:
    """A task that skipped itself has a segment without an error, and newer than those of the tasks above it."""
    task = dag.task_dict[segment.attempt.task]
    above = task.get_flat_relative_ids(upstream=True)
    rows = (None, segment.attempt.map_index)  # in a mapped task group, the other indexes go at their own pace
    later = (other.id > segment.id for (name, index), other in saved.items() if name in above and index in rows)
    return bool(segment.error) or any(later)


def _unseen(
    dag: Any, states: Mapping[Key, str | None], saved: Mapping[Key, Segment], store: str
) -> Iterator[tuple[Key, _StandIn]]:
    """Tasks that ran and saved nothing. One stand-in serves all such indexes of a mapped task."""
    ends: dict[str, list[str | None]] = {}
    for key, state in states.items():
        if state in _RAN and key not in saved:
            ends.setdefault(key[0], []).append(state)
    for name, each in ends.items():
        task, error = dag.task_dict[name], "a failure" if "failed" in each else None
        if task.operator_name == DIAGNOSIS:
            continue
        around = tuple(sorted(task.upstream_task_ids)), _downstream(task)
        if reason := why_untraced(task):
            yield (name, None), _StandIn((Gap(reason, None, "untraced", *around),), error)
        elif is_traced(task):
            yield (name, None), _StandIn((Gap(_why_lost(task, each, store), None, "lost", *around),), error)
        elif error:
            yield (name, None), _StandIn(error=error)


def _downstream(task: Any) -> tuple[str, ...]:
    return tuple(sorted(other.task_id for other in task.downstream_list if other.operator_name != DIAGNOSIS))


def _why_lost(task: Any, ends: list[str | None], store: str) -> str:
    what = f"{len(ends):,} of this task's map indexes" if task.get_needs_expansion() else "This task"
    otherwise = "it was marked by hand" if "success" in ends else "it was killed, or failed before its code began"
    return (
        f"{what} ran, and left nothing in the store at {store}. Either its worker doesn't share that store, "
        f"or {otherwise}. Set `[xray] store` to a place that every worker reaches."
    )
