import pandera.pandas as pa
import pytest
from pandera.errors import SchemaError, SchemaErrors
from pandera.typing import DataFrame

from tests.labels.recording import unknown


def failures(recording):
    return {check: verdict for check, verdict in recording.verdicts().items() if verdict != "passed"}


def schema():
    columns = {
        "id": pa.Column(int, unique=True),
        "qty": pa.Column(int, [pa.Check.ge(0, n_failure_cases=1), pa.Check(lambda qty: qty.sum() > 100)]),
        "rate": pa.Column(float, pa.Check.lt(1.2)),
    }
    return pa.DataFrameSchema(columns, checks=pa.Check(lambda frame: frame.qty < 7, name="small"))


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("index", [None, "amount", ["id", "code"]])
def test_every_failing_row_of_every_check_is_labelled(recording, df, lazy, index):
    frame = df if index is None else df.set_index(index, drop=False)
    with pytest.raises(SchemaErrors if lazy else SchemaError):
        schema().validate(frame, lazy=lazy)
    assert failures(recording) == {
        "unique(id)": [2, 3],
        "greater_than_or_equal_to(qty)": [1, 4],
        "check(qty)": "table",
        "not_nullable(rate)": [2, 5],
        "less_than(rate)": [1, 3],
        "small()": [3],
    }
    assert all(outcome.subject is frame for outcome in recording.outcomes)
    assert unknown(next(o for o in recording.outcomes if o.check == "less_than(rate)")) == [2, 5]


def test_a_pass_is_recorded_under_the_names_that_a_failure_has(recording, df):
    with pytest.raises(SchemaError):
        schema()(df)
    names = set(recording.verdicts())
    recording.outcomes.clear()
    good = df.iloc[[0] * 30].assign(id=range(30))
    result = schema()(good)
    assert recording.verdicts() == dict.fromkeys(names, "passed")
    ((copy, original),) = recording.copies
    assert copy is result
    assert original is good


def test_models_and_decorators_are_seen(recording, df):
    class Orders(pa.DataFrameModel):
        amount: float = pa.Field(coerce=True)

    @pa.check_types
    def total(orders: DataFrame[Orders]):
        return orders.amount.sum()

    with pytest.raises((SchemaError, SchemaErrors)):
        total(df)
    assert failures(recording) == {"Orders: dtype(amount)": [2, 4]}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"columns": {"price": pa.Column(float)}}, {"columns()": "table"}),
        ({"columns": {"qty": pa.Column(float)}}, {"dtype(qty)": "table"}),
        ({"columns": {"r.*": pa.Column(regex=True)}}, {"not_nullable(rate)": [2, 5]}),
        ({"unique": ["id"]}, {"unique()": [2, 3]}),
        ({"index": pa.Index(int, unique=True)}, {"index()": "table"}),
        (
            {"columns": {"id": pa.Column(checks=pa.Check(lambda ids: ids.index.to_series() < 9))}},
            {"check(id)": "table"},
        ),
        (
            {
                "columns": {"rate": pa.Column(float)},
                "parsers": pa.Parser(lambda frame: frame.sort_values("qty").reset_index(drop=True)),
            },
            {"not_nullable(rate)": "table"},
        ),
    ],
)
def test_rows_are_named_only_where_they_are_known(recording, df, options, expected):
    with pytest.raises(SchemaErrors):
        pa.DataFrameSchema(**options).validate(df, lazy=True)
    assert failures(recording) == expected


def test_a_series_schema_is_seen(recording, df):
    with pytest.raises(SchemaError):
        pa.SeriesSchema(int, pa.Check.ge(0), name="qty").validate(df.qty)
    assert failures(recording) == {"greater_than_or_equal_to(qty)": [1, 4]}


def test_a_check_that_raises_is_a_gap(recording, df):
    with pytest.raises(SchemaError):
        pa.DataFrameSchema({"qty": pa.Column(checks=pa.Check(lambda qty: 1 / 0))}).validate(df)
    assert "check(qty)" not in recording.verdicts()
    assert len(recording.gaps) == 1


def test_dropped_or_unsampled_rows_are_not_a_pass(recording, df):
    column = {"qty": pa.Column(int, pa.Check.ge(0))}
    pa.DataFrameSchema(column, drop_invalid_rows=True).validate(df, lazy=True)
    assert recording.copies == []
    pa.DataFrameSchema(column).validate(df, head=1)
    assert recording.outcomes == []
