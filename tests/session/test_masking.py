from pathlib import Path

import pandas as pd
import pytest

from provenance._graph import Ref
from tests.captured import parents

MARKER = "zq-marker"


@pytest.fixture
def people():
    return pd.DataFrame(
        {"id": [1, 2, 3], "EMail": [f"{MARKER}-a@x", None, f"{MARKER}-c@y"], "town": ["Ayr", "Ely", "Rye"]}
    )


def everything_stored(captured):
    graph = captured.graph
    frames = [graph.frame(Ref(segment.id, step)) for segment in captured.segments() for step in segment.steps]
    raw = b"".join(path.read_bytes() for path in Path(captured.store).rglob("*") if path.is_file())
    return "".join(frame.to_csv() for frame in frames).lower() + raw.decode("latin-1").lower()


def test_a_mask_follows_renames_joins_derived_columns_and_files(captured, people):
    people.to_parquet("people.parquet")
    pd.DataFrame({"address": people["EMail"].dropna(), "clicks": [4, 5]}).to_csv("clicks.csv", index=False)
    with captured.task("join", options={"mask": ["email"]}):
        frame = pd.read_parquet("people.parquet").rename(columns={"EMail": "contact"})
        frame = frame.merge(pd.read_csv("clicks.csv"), left_on="contact", right_on="address", how="left")
        frame["shout"] = frame["contact"].str.upper() + frame["town"]
        frame["user"] = [str(contact).partition("@")[0] for contact in frame["contact"]]
        frame.set_index("contact").to_csv("joined.csv")
    with captured.task("count", options={"mask": ["email"]}) as run:
        counts = pd.read_csv("joined.csv").groupby("shout").size().reset_index()
        run.label_missing(counts, pd.DataFrame({"shout": [f"{MARKER}-z"]}), check="has everyone")

    stored = everything_stored(captured)
    assert MARKER not in stored
    assert "ayr" in stored


def test_a_masked_column_keeps_its_nullness(captured, people):
    with captured.task(options={"mask": ["*mail"]}, people=people):
        pass

    [segment, _] = captured.segments()
    assert captured.graph.frame(Ref(segment.id, 0))["EMail"].notna().tolist() == [True, False, True]


def test_without_values_only_lineage_is_stored(captured, people):
    people.to_parquet("people.parquet")
    with captured.task(options={"values": False}) as run:
        frame = pd.read_parquet("people.parquet").dropna().set_index("EMail")
        frame.loc[frame["id"] > 1, "town"] = MARKER
        assert parents(run.trace(frame), str(Path("people.parquet").resolve())) == [0, 2]

    assert MARKER not in everything_stored(captured)
    assert {column.state for step in captured.steps("read") for column in step.columns} == {"absent"}
