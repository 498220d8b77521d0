"""Each country's fertility by five-year period, next to its wealth."""

import pandas as pd

SPELLINGS = {
    "Egypt, Arab Rep.": "Egypt",
    "Iran, Islamic Rep.": "Iran",
    "Venezuela, RB": "Venezuela",
    "Gambia, The": "Gambia",
}


def unpivot(wide: pd.DataFrame) -> pd.DataFrame:
    long = wide.melt(id_vars=["country", "code"], var_name="year", value_name="births")
    return long.astype({"year": int})


def reshape() -> None:
    wide = pd.read_csv("landing/fertility.csv")
    wide["country"] = wide["country"].replace(SPELLINGS)
    unpivot(wide).to_parquet("stage/yearly.parquet")


def tidy() -> None:
    yearly = pd.read_parquet("stage/yearly.parquet").dropna(subset=["births"])
    yearly["period"] = yearly["year"] // 5 * 5
    yearly["low"] = yearly["births"].lt(2.1)
    yearly.to_parquet("stage/tidy.parquet")


def summarise() -> None:
    yearly = pd.read_parquet("stage/tidy.parquet")
    periods = yearly.pivot_table(
        index=["country", "period"], values=["births", "low"], aggfunc={"births": "mean", "low": "sum"}
    )
    periods.reset_index().to_parquet("stage/periods.parquet")


def prepare_economies() -> None:
    economies = pd.read_parquet("landing/economies.parquet")
    economies = economies.loc[economies["pop"] > 1_000_000].copy()
    economies["period"] = economies["year"] - 2
    economies["income"] = pd.cut(economies["gdpPercap"], [0, 1500, 9000, 200000], labels=["low", "middle", "high"])
    economies.drop(columns="year").to_parquet("stage/economies.parquet")


def compare() -> pd.DataFrame:
    periods, economies = pd.read_parquet("stage/periods.parquet"), pd.read_parquet("stage/economies.parquet")
    table = periods.merge(economies, on=["country", "period"], how="inner")
    table["ageing"] = (table["low"] >= 3) & (table["lifeExp"] > 72)
    table["births"] = table["births"].round(2)
    return table[["country", "period", "continent", "income", "births", "ageing"]]


TASKS = [reshape, tidy, summarise, prepare_economies, compare]
