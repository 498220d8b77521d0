"""Everything that is known about one symptom before any search."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from provenance._diagnosis.baseline.pairing import Baseline
from provenance._diagnosis.rows.columns import Columns
from provenance._diagnosis.rows.losses import find_losses
from provenance._diagnosis.rows.replay import Replay
from provenance._diagnosis.rows.routes import Pairs
from provenance._diagnosis.rows.sample import draw_sample
from provenance._diagnosis.rows.symptoms import Symptom
from provenance._diagnosis.search.bits import ABSENT, MISSING, Units
from provenance._diagnosis.search.view import View
from provenance._graph import Graph, Ref


class Case:
    def __init__(
        self, graph: Graph, run: tuple[str, str], symptom: Symptom, baseline: tuple[str, list[Ref]] | None
    ) -> None:
        """`run` is a pipeline and a run's id. `baseline` is a run's id, and its steps."""
        self.graph, self.run, self.symptom = graph, run, symptom
        self.order = graph.ancestors(frame.ref for frame in symptom.frames)[::-1]  # parents first
        self.columns = Columns(graph, self.order[::-1], symptom)
        self.sample = draw_sample(graph, symptom)
        self.routes = self.sample.routes
        self.replay = Replay(graph, self.order, self.columns)
        self.losses, absent = find_losses(graph, symptom, self.routes, self.replay, len(self.sample.wrong))
        kinds = [self.sample.wrong, np.full(len(symptom.missing), MISSING), np.full(absent, ABSENT)]
        self.units = Units(np.concatenate(kinds).astype(np.int8))
        self.baseline = baseline and Baseline(graph, baseline[0], self.order, graph.ancestors(baseline[1]))
        self._views: dict[Ref, View] = {}

    def view(self, ref: Ref) -> View:
        """The step's rows that lead to sampled units."""
        if ref not in self._views:
            self._views[ref] = View.of(self.graph, ref, self.pairs(ref))
        return self._views[ref]

    def pairs(self, ref: Ref) -> Pairs:
        return self.routes.pairs.get(ref) or Pairs(np.arange(0), np.arange(0))

    def partner(self, ref: Ref) -> Ref | None:
        return self.baseline.partners.get(ref) if self.baseline else None

    @cached_property
    def pooled(self) -> set[Ref]:
        """The steps whose rows are later put in a group or a window, so that one row can spoil another."""
        pooled = set()
        for ref in reversed(self.order):
            for _, edge, _ in self.graph.parents(ref):
                if ref in pooled or edge.context or self.graph.step(ref).operation in ("aggregate", "window"):
                    pooled.add(edge.parent)
        return pooled

    @cached_property
    def branches(self) -> set[Ref]:
        """The last step that did something on each way into a concat."""
        branches = set()
        for step in map(self.graph.step, self.order):
            for ref in (edge.parent for edge in step.edges) if step.operation == "concat" else ():
                while (passing := self.graph.get(ref)) and passing.operation in ("read", "write") and passing.edges:
                    ref = passing.edges[0].parent
                branches.add(ref)
        return branches
