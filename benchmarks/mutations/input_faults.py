"""What goes wrong with any feed: some of its rows change units or format, repeat, or never come."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.faults.model import Fault, Inputs, Mask
from benchmarks.mutations.model import Mutation, seeded

DRAWS = 60  # for each kind; most are never needed
SHARES = (0.015, 0.4)  # how much of a file a fault may touch

Random = np.random.RandomState
Damage = tuple[str, Callable[[pd.Series], pd.Series]]


def pick(random: Random, options: list) -> object:
    return options[random.randint(len(options))]


def slices(frame: pd.DataFrame, random: Random) -> Iterator[tuple[str, Mask]]:
    """For each column that has one, a part of the file that an upstream system could treat differently."""
    for name in frame:
        column = frame[name]
        if name.endswith("_id"):
            continue
        if (column.dtype.kind == "M" or "date" in name or "year" in name.lower()) and column.nunique() > 2:
            start = column.dropna().sort_values().iloc[int(column.count() * random.uniform(0.65, 0.95))]
            yield f"{name} >= {start}", (column >= start).to_numpy()
        shares = column.value_counts(sort=False).sort_index() / len(frame)
        values = list(shares.index[shares.between(*SHARES)])
        if values and (column.dtype.kind not in "if" or len(shares) <= 12):
            value = pick(random, values)
            yield f"{name} = {value}", (column == value).to_numpy()


def units(column: pd.Series) -> list[Damage]:
    if column.dtype.kind not in "if" or column.nunique() < 3:
        return []
    whole = column.dtype.kind == "i"
    return [
        (f"times {factor}", lambda values, factor=factor: (values * factor).round(0 if whole else 6))
        for factor in (100, 1000, 1.609, 2.205, 0.1)
    ]


def formats(column: pd.Series) -> list[Damage]:
    if not pd.api.types.is_string_dtype(column):
        return []
    return [
        ("in lower case", lambda values: values.str.lower()),
        ("in upper case", lambda values: values.str.upper()),
        ("with a trailing space", lambda values: values + " "),
        ("with a leading space", lambda values: " " + values),
        ("with other separators", lambda values: values.str.replace(r"[/,]", ".", regex=True)),
    ]


def sentinels(column: pd.Series) -> list[Damage]:
    numbers, times, texts = [-999, 9999, 0, None], [pd.Timestamp(0), None], ["UNKNOWN", None]
    values = {"i": numbers, "f": numbers, "M": times}.get(column.dtype.kind, texts)
    return [(f"set to {value}", lambda old, value=value: old.mask(np.ones(len(old), bool), value)) for value in values]


def shifts(column: pd.Series) -> list[Damage]:
    if column.dtype.kind == "M":
        steps = [pd.Timedelta(days=1), pd.Timedelta(days=-365)]
        steps += [pd.Timedelta(hours=hours) for hours in (-5, 8) if column.dt.hour.any()]
    elif column.dtype.kind in "if" and column.nunique() > 2:
        steps = [float(f"{column.std() * times:.1g}") for times in (1, -1, 3)]
        steps = [round(step) for step in steps] if column.dtype.kind == "i" else steps
    else:
        steps = []
    return [(f"shifted by {step}", lambda values, step=step: values + step) for step in steps]


VALUE_FAULTS = {"unit": units, "format": formats, "sentinel": sentinels, "shift": shifts}
ROW_FAULTS = {
    "repeat": lambda frame, rows: pd.concat([frame, frame[rows]]),
    "loss": lambda frame, rows: frame[~rows],
}


def damaged(frame: pd.DataFrame, rows: Mask, name: str, damage: Callable[[pd.Series], pd.Series]) -> pd.DataFrame:
    return frame.assign(**{name: frame[name].mask(rows, damage(frame[name]))})


def in_file(file: str, change: Callable[[pd.DataFrame], pd.DataFrame]) -> Fault:
    return Fault((), corrupt=lambda inputs: {file: change(inputs[file].reset_index(drop=True))})


def draw(kind: str, file: str, frame: pd.DataFrame, random: Random) -> Mutation | None:
    parts = [(where, rows) for where, rows in slices(frame, random) if SHARES[0] <= rows.mean() <= SHARES[1]]
    if kind in ("sentinel", "unit", "format") and len(frame) > 500:
        parts.append(("chance has it (3%)", random.random_sample(len(frame)) < 0.03))
    if not parts:
        return None
    where, rows = pick(random, parts)
    if kind in ROW_FAULTS:
        return Mutation(kind, f"{file}: {kind} where {where}", in_file(file, partial(ROW_FAULTS[kind], rows=rows)))
    damages = [
        (name, *damage) for name in frame if not name.endswith("_id") for damage in VALUE_FAULTS[kind](frame[name])
    ]
    if not damages:
        return None
    name, how, damage = pick(random, damages)
    change = partial(damaged, rows=rows, name=name, damage=damage)
    return Mutation(kind, f"{file}: {name} {how} where {where}", in_file(file, change))


def input_mutations(kind: str, pipeline: str, inputs: Inputs) -> Iterator[Mutation]:
    """Distinct faults of one kind, in a seeded random order."""
    random, known = seeded(pipeline, kind), set()
    for _ in range(DRAWS):
        file = pick(random, sorted(inputs))
        mutation = draw(kind, file, inputs[file].reset_index(drop=True), random)
        if mutation and mutation.description not in known:
            known.add(mutation.description)
            yield mutation


INPUT_KINDS = (*VALUE_FAULTS, *ROW_FAULTS)
