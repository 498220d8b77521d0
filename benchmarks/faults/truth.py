"""Works out a scenario's labels and ground truth by comparing its faulty run with the correct one."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow.parquet as pq

from benchmarks.faults.execution import PlainRun, Variant, correct_variant, faulty_variant, run_plain
from benchmarks.faults.model import Flow, Mask, Scenario, Witness, chance
from benchmarks.faults.scoring import MIN_F1, Target, View

LABELLED_SHARE = 0.3
CONTROL_SHARE = 0.04

Hashes = npt.NDArray[np.uint64]


@dataclass(frozen=True)
class Labels:
    check: str
    wrong: Mask  # over the final table
    missing: pd.DataFrame  # keys that the final table lacks


@dataclass(frozen=True)
class Case:
    """A scenario that is ready to be run and scored."""

    scenario: Scenario
    variant: Variant
    tasks: list[str]
    final: pd.DataFrame
    errors: Labels
    targets: list[list[Target]]  # for each fault, its right answers

    def labels(self, complete: bool) -> Labels:
        return self.errors if complete else some_of(self.errors, self.scenario.name)


def some_of(errors: Labels, seed: str) -> Labels:
    """A reproducible share of the labels."""
    random = np.random.RandomState(zlib.crc32(seed.encode()))
    rows = np.flatnonzero(errors.wrong)
    wrong = np.zeros_like(errors.wrong)
    wrong[random.permutation(rows)[: round(LABELLED_SHARE * len(rows))]] = True
    missing = errors.missing.sample(frac=LABELLED_SHARE, random_state=random).sort_index()
    return Labels(errors.check, wrong, missing.reset_index(drop=True))


def hashes(frame: pd.DataFrame, columns: Iterable[str]) -> Hashes:
    """One hash per row, the same whether a number is stored as an integer or as a float."""
    plain = {
        name: frame[name].astype("float64").round(6) + 0.0
        if pd.api.types.is_numeric_dtype(frame[name])
        else frame[name].astype("str")
        for name in columns
    }
    return np.asarray(pd.util.hash_pandas_object(pd.DataFrame(plain), index=False), dtype=np.uint64)


def among(values: Hashes, others: Hashes) -> Mask:
    return pd.Series(values).isin(others).to_numpy()


def surplus(frame: pd.DataFrame, other: pd.DataFrame) -> Mask:
    """The rows of `frame` that `other` doesn't have, or has fewer times."""
    shared = [name for name in frame.columns if name in other.columns]
    ours, theirs = pd.Series(hashes(frame, shared)), pd.Series(hashes(other, shared))
    return (ours.groupby(ours).cumcount() >= ours.map(theirs.value_counts()).fillna(0)).to_numpy()


def flat(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with its named index levels as columns."""
    names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(names) if names else frame


def read(path: Path, columns: list[str] | None = None) -> pd.DataFrame:
    return pd.read_csv(path, usecols=columns) if path.suffix == ".csv" else flat(pd.read_parquet(path, columns=columns))


def header(path: Path) -> set[str]:
    return set(pd.read_csv(path, nrows=0).columns if path.suffix == ".csv" else pq.read_schema(path).names)


def find_errors(scenario: Scenario, final: pd.DataFrame, correct: pd.DataFrame) -> Labels:
    """Every error in the final table. As a real check would, its name tells the symptom and nothing else."""
    key = list(scenario.flow.key)
    known = among(hashes(final, key), hashes(correct, key))
    lost = ~among(hashes(correct, key), hashes(final, key)) & scenario.missing
    missing = correct.loc[lost, key].reset_index(drop=True)
    if scenario.rule:
        return Labels(scenario.rule.name, scenario.rule.fails(final).to_numpy(bool), missing)
    if scenario.faults:
        wrong = surplus(final, correct)
        kept = final[wrong & known].drop_duplicates(key)
        differing = [name for name in final.columns if name not in key and surplus(kept[[*key, name]], correct).any()]
    else:
        wrong = chance(final, CONTROL_SHARE, seed=zlib.crc32(scenario.name.encode()) // 2)
        differing = [final.columns[-1]]
    return Labels(f"agrees with the audit on {', '.join(differing or ['which rows exist'])}", wrong, missing)


def find_target(witness: Witness, faulty: PlainRun, correct: PlainRun, steps: list[pd.DataFrame]) -> Target:
    """Turn the frames of the witness's task into the views that a predicate is scored on.

    Each frame that holds the bad rows is a view, so a predicate may use the columns of any step of the task. So is
    the part of it that gets as far downstream as its key does: labels say nothing about the rest.
    """
    key = list(witness.key)
    ours, theirs = read(faulty.files[witness.file]), read(correct.files[witness.file])
    if witness.truth:
        bad = hashes(ours[witness.truth(ours)], key)
    elif witness.dropped:
        bad = hashes(theirs[surplus(theirs[key], ours)], key)
    else:
        bad = hashes(ours[surplus(ours, theirs)], key)
    last = next(name for name in reversed(faulty.files) if header(faulty.files[name]) >= set(key))
    reaching = np.concatenate([hashes(read(run.files[last], key), key) for run in (faulty, correct)])
    harmful = np.unique(bad[among(bad, reaching)])

    views = []
    for frame in map(flat, steps):
        if not set(frame.columns) >= set(key):
            continue
        keys = hashes(frame, key)
        if among(harmful, keys).mean() < MIN_F1:
            continue
        is_bad, reaches = among(keys, bad), among(keys, reaching)
        views.append(View(frame, is_bad))
        if not reaches.all():
            views.append(View(frame[reaches], is_bad[reaches]))
    # Any predicate would do on a frame of nothing but bad rows, so those count only if there are no others.
    return Target(witness, [view for view in views if not view.bad.all()] or views)


class Builder:
    """Prepares cases in a scratch folder, running each flow's correct code once."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.correct: dict[Flow, PlainRun] = {}

    def build(self, scenario: Scenario) -> Case:
        flow = scenario.flow
        if flow not in self.correct:
            self.correct[flow] = run_plain(correct_variant(flow, "today"), self.scratch / str(len(self.correct)))
        correct = self.correct[flow]
        variant = faulty_variant(flow, scenario.faults)
        watched = {witness.task for fault in scenario.faults for witness in fault.witnesses}
        faulty = run_plain(variant, self.scratch / "variant", watched)
        targets = [self.targets(flow, fault.witnesses, faulty) for fault in scenario.faults]
        errors = find_errors(scenario, faulty.final, correct.final)
        return Case(scenario, variant, faulty.tasks, faulty.final, errors, targets)

    def targets(self, flow: Flow, witnesses: Iterable[Witness], faulty: PlainRun) -> list[Target]:
        targets = []
        for witness in witnesses:
            target = find_target(witness, faulty, self.correct[flow], faulty.steps[witness.task])
            if witness.dropped and not target.views:  # rows that never arrived exist only in the correct run
                whole = run_plain(correct_variant(flow, "today"), self.scratch / "whole", [witness.task])
                target = find_target(witness, faulty, whole, whole.steps[witness.task])
            targets.append(target)
        return targets
