"""The pipelines that diagnosis may be tuned on."""

from pathlib import Path

from benchmarks.faults.model import Flow
from benchmarks.mutations.model import Pipeline
from benchmarks.mutations.pipelines.tuning import landings

HERE = Path(__file__).resolve().parent

PIPELINES = [
    Pipeline(
        Flow(
            HERE / "delay_claims.py",
            landings.claims,
            ("flight_id",),
            (('flights["arr_delay"].notna()', '~flights["arr_delay"].isna()'), (".dt.dayofweek", ".dt.weekday")),
        ),
        grains=(("flight_id",), ("tailnum",), ("carrier",)),
    ),
    Pipeline(
        Flow(
            HERE / "fleet_usage.py",
            landings.fleet,
            ("tailnum",),
            (
                ('.query("seats >= 50")', '.loc[lambda d: d["seats"] >= 50]'),
                ("usage.merge(planes,", "pd.merge(usage, planes,"),
            ),
        ),
        grains=(("flight_id",), ("tailnum",)),
    ),
    Pipeline(
        Flow(
            HERE / "diamond_quotes.py",
            landings.offers,
            ("stone_id",),
            (
                ('offers["depth"].between(58, 64)', '(offers["depth"] >= 58) & (offers["depth"] <= 64)'),
                ("south], ignore_index=True)", "south]).reset_index(drop=True)"),
            ),
        ),
        grains=(("stone_id",), ("clarity", "seller")),
    ),
    Pipeline(
        Flow(
            HERE / "housing_trends.py",
            landings.housing,
            ("city", "year", "month"),
            (('df["volume"] / df["sales"]', 'df["volume"].div(df["sales"])'), ("lower=0, upper=60000", "0, 60000")),
        ),
        grains=(("city", "year", "month"),),
    ),
    Pipeline(
        Flow(
            HERE / "batting_value.py",
            landings.batting,
            ("playerID", "yearID"),
            (
                ("stints.AB > 20", 'stints["AB"] >= 21'),
                ('on=["yearID", "teamID"])', 'on=["teamID", "yearID"], how="inner")'),
            ),
        ),
        grains=(("playerID", "yearID", "stint"), ("playerID", "yearID"), ("yearID", "teamID"), ("playerID",)),
    ),
    Pipeline(
        Flow(
            HERE / "heating_demand.py",
            landings.heating,
            ("city", "day"),
            ((".dt.normalize()", '.dt.floor("D")'), ('readings["celsius"] < 6', 'readings["celsius"].lt(6)')),
        ),
        grains=(("reading_id",), ("city", "day"), ("city", "month")),
    ),
    Pipeline(
        Flow(
            HERE / "clinic_billing.py",
            landings.clinic,
            ("member_id",),
            (
                ("amount = amount * 0.8", "amount *= 0.8"),
                ('members[members["owed"] >= 100]', 'members.query("owed >= 100")'),
            ),
        ),
        grains=(("member_id",), ("coinsurance",)),
    ),
    Pipeline(
        Flow(
            HERE / "fertility_periods.py",
            landings.fertility,
            ("country", "period"),
            (
                ('yearly["births"].lt(2.1)', 'yearly["births"] < 2.1'),
                ("periods.merge(economies,", "pd.merge(periods, economies,"),
            ),
        ),
        grains=(("country", "year"), ("country", "period"), ("country",)),
    ),
    Pipeline(
        Flow(
            HERE / "airport_directory.py",
            landings.airfields,
            ("iata",),
            (('.str.split(",").str[0]', '.str.partition(",")[0]'), ('subset=["iata"]', '"iata"')),
        ),
        grains=(("iata",), ("covers",)),
    ),
    Pipeline(
        Flow(
            HERE / "freight_charges.py",
            landings.freight,
            ("order_id",),
            (
                ('lines.loc[lines["quantity"] >= 3]', 'lines[lines["quantity"] > 2]'),
                ('(lines["freight"] * 0.25)', '(lines["freight"] / 4)'),
            ),
        ),
        grains=(("order_id", "line"), ("order_id",), ("part_id",)),
    ),
    Pipeline(
        Flow(
            HERE / "runway_weather.py",
            landings.weather,
            ("reading_id",),
            ((".clip(upper=8)", ".clip(None, 8)"), ('w[w["at"].dt.hour >= 5]', 'w.loc[w["at"].dt.hour >= 5]')),
        ),
        grains=(("reading_id",), ("station",)),
    ),
    Pipeline(
        Flow(
            HERE / "mailing_list.py",
            landings.households,
            ("person_id",),
            ((".str[:3]", ".str[0:3]"), ('people.dropna(subset=["surname"])', 'people[people["surname"].notna()]')),
        ),
        grains=(("person_id",), ("address_id",), ("region", "bracket"), ("closed_state",)),
    ),
    Pipeline(
        Flow(
            HERE / "refund_review.py",
            landings.refunds,
            ("return_id",),
            (
                ('returns.merge(usual, on="store")', 'returns.merge(usual, how="left", on="store")'),
                ('2 * returns["usual"]', 'returns["usual"] * 2'),
            ),
        ),
        grains=(("return_id",), ("store",), ("reason",)),
    ),
    Pipeline(
        Flow(
            HERE / "web_takings.py",
            landings.takings,
            ("sale_date", "department"),
            (
                ('table["daytime"] + table["night"]', 'table["night"] + table["daytime"]'),
                ('subset=["sale_id"]', '"sale_id"'),
            ),
        ),
        grains=(("sale_id",), ("sale_date", "department"), ("item_id",)),
    ),
]
