"""Checks as people write them, each with the rows of `df` that it must label and the columns that it must name."""

import runpy
import textwrap

import numpy as np
import pandas as pd


def orders():
    """The index repeats and is out of order, so labels can't pass for positions."""
    columns = {
        "id": [1, 2, 3, 3, 5, 6],
        "qty": [5, -1, 2, 7, -4, 1],
        "rate": [1.0, 1.5, np.nan, 2.0, 1.0, np.nan],
        "code": ["A", "B", "A", "zz", None, "B"],
        "amount": ["1", "2", "3,5", "4", "n/a", "6"],
        "day": ["2024-01-01", "2024-01-02", "", "03/01/2024", "2024-01-05", None],
    }
    return pd.DataFrame(columns, index=[9, 9, 4, 3, 2, 1])


def run(code, folder, **names):
    """Runs the code as a user's file. Names are those of a function, as in a task."""
    path = folder / f"task_{abs(hash(code))}.py"
    body = textwrap.indent(textwrap.dedent(code).strip(), "    ")
    path.write_text(f"import sys\nimport numpy as np\nimport pandas as pd\ndef task({', '.join(names)}):\n{body}\n")
    runpy.run_path(str(path))["task"](**names)


NULL_RATE = [
    "assert df.rate.notna().all()",
    "assert df['rate'].notnull().all(), f'{df.rate.isna().sum()} rates are missing'",
    "assert not df.rate.isna().any()",
    "assert not df.rate.isna().values.any()",
    "assert (~df.rate.isna()).all()",
    "assert all(df.rate.notna())",
    "assert not np.any(np.isnan(df.rate))",
    "assert pd.notna(df.rate).all()",
    "assert df.rate.isna().sum() == 0",
    "assert 0 == df.rate.isna().sum()",
    "assert df.rate.isna().sum() < 1",
    "assert sum(df.rate.isna()) == 0",
    "assert not df.rate.isna().sum()",
    "assert df.rate.isna().any() == False",
    "assert not df.rate.hasnans",
    "assert df.rate.count() == len(df)",
    "assert df.rate.notna().sum() == df.shape[0]",
    "assert len(df) == len(df.dropna(subset=['rate']))",
    "assert df.rate.isna().mean() < 0.05",
    "assert df.rate.notna().mean() >= 0.95",
    "assert df.rate.isna().sum() / len(df) * 100 <= 5",
    "assert df[['id', 'rate']].notna().all().all()",
    "assert df[['id', 'rate']].notna().all(axis=None)",
    "assert not df[['id', 'rate']].isna().any(axis=1).any()",
    "assert not df[['id', 'rate']].isnull().values.any()",
    "assert df[['id', 'rate']].isna().sum().sum() == 0",
    "assert (df[['id', 'rate']].isna().sum() == 0).all()",
    "nulls = df[['id', 'rate']].isna().sum()\nif nulls.any(): raise ValueError(nulls)",
    "for name in ['id', 'rate']:\n    assert df[name].notna().all(), name",
    "missing = df.rate.isna()\nprint(missing.sum())\nassert not missing.any()",
    "missing = df.rate.isna()\nn = int(missing.sum())\nif n > 0:\n    raise ValueError(n)",
    "n = df.rate.isna().sum()\nif n:\n    message = f'{n} nulls'\n    print(message)\n    raise ValueError(message)",
    "if (n := df.rate.isna().sum()) > 0: raise ValueError(n)",
    "ok = df.rate.notna().all()\nassert ok",
    "rate = df.rate\nassert rate.notna().all()",
    "assert (\n    df.rate\n    .notna()\n    .all()\n), 'no rate'",
    "if df.rate.notna().all():\n    print('fine')\nelse:\n    raise ValueError",
    "if df.rate.notna().all():\n    return\nraise ValueError",
    "if df.rate.isna().any(): sys.exit('no rate')",
    "strict = True\nif not df.empty and df.rate.isna().any() and strict: raise ValueError",
    "assert df.empty or df.rate.notna().all()",
    "assert len(df) > 0 and df.rate.notna().all()",
    "def check(frame, column):\n    assert frame[column].notna().all()\ncheck(df, 'rate')",
    "def require(ok, why):\n    if not ok:\n        raise ValueError(why)\nrequire(df.rate.notna().all(), 'no rate')",
    "try:\n    assert df.rate.notna().all()\nexcept AssertionError as error:\n    raise RuntimeError from error",
    "try:\n    assert df.rate.notna().all()\nexcept AssertionError:\n    print('failed')\n    raise",
    "def check(frame):\n    assert frame.rate.notna().all()\ndf.pipe(check)",
    "params = {'strict': True}\nif df.rate.isna().any() and params['strict']: raise ValueError",
    "assert df.rate.notna().sum() >= 0.9 * len(df)",
    "errors = []\nif df.id.hasnans: errors.append('id')\nif df.rate.hasnans: errors.append('rate')\nassert not errors",
    "errors = []\nfor name in ['id', 'rate']:\n    if df[name].isna().any():\n        errors.append(name)\n"
    "if len(errors) > 0: raise ValueError(errors)",
    "class Job: pass\njob = Job()\njob.orders = df\nassert job.orders.rate.notna().all()",
    "tables = {'orders': df, 'log': print}\nassert tables['orders'].rate.notna().all()",
    "df.astype({'id': 'int32', 'rate': int})",
    "for row in df.itertuples():\n    assert pd.notna(row.rate)",
]
NEGATIVE_QTY = [
    "if (df.qty < 0).any(): raise ValueError('negative')",
    "if df.qty.lt(0).any():\n    raise ValueError",
    "if df.id.isna().any():\n    raise KeyError\nelif (df.qty < 0).any():\n    raise ValueError",
    "assert df.qty.between(0, 100).all()",
    "assert ((df.qty >= 0) & (df.qty < 100)).all()",
    "assert (df.qty.to_numpy() > 0).all()",
    "assert df.qty.min() >= 0",
    "assert 0 < df.qty.min()",
    "assert df[df.qty < 0].empty",
    "assert len(df[df.qty < 0]) <= 1",
    "assert len(df[df.qty >= 0]) == len(df)",
    "bad = df[df.qty < 0]\nassert bad.empty",
    "bad = df.loc[df.qty < 0, ['id', 'code']].copy()\nassert len(bad) == 0, bad",
    "bad = df[~(df.qty >= 0)]\nif not bad.empty: raise ValueError",
    "bad = df[df.qty < 0]\nif bad.shape[0] > 0: raise ValueError",
    "bad = df[df.qty < 0]\nif len(bad): raise ValueError",
    "bad = df[df.qty < 0]\nassert len(bad) / len(df) < 0.01",
    "least = 0\nbad = df.query('qty < @least')\nassert bad.empty",
    "bad = df[df.qty < 0]\nif len(bad):\n    for row in bad.itertuples():\n        print(row)\n    raise ValueError",
    "ids = df[df.qty < 0].id.tolist()\nassert not ids, ids",
    "for _, row in df.iterrows():\n    if row['qty'] < 0:\n        raise ValueError(row)",
]
REPEATED_ID = [
    "assert df.id.is_unique",
    "assert df.id.nunique() == len(df)",
    "assert len(df) == len(df.id.unique())",
    "assert len(set(df.id)) == len(df)",
    "if len(df.drop_duplicates('id')) != len(df): raise ValueError",
    "assert not df.duplicated(['id'], keep=False).any()",
    "df.merge(pd.DataFrame({'id': [1, 3]}), on='id', validate='one_to_one')",
    "pd.merge(pd.DataFrame({'key': [3, 3]}), df, left_on='key', right_on='id', validate='m:1')",
    "df.merge(pd.DataFrame({'id': [1, 3]}), validate='1:m')",
]
STRANGE_CODE = [
    "assert df.code.isin(['A', 'B']).all()",
    "known = pd.DataFrame({'code': list('ABABAB')}, index=df.index)\nassert df.code.isin(known.code).all()",
    "assert set(df.code) <= {'A', 'B'}",
    "assert set(df.code.unique()).issubset(['A', 'B'])",
    "extra = set(df.code) - {'A', 'B'}\nif extra: raise ValueError(extra)",
    "assert df.code.str.fullmatch('[A-Z]', na=False).all()",
]
NOT_A_NUMBER = [
    "df['n'] = df.amount.astype(float)",
    "df.astype({'amount': 'int64'})",
    "pd.to_numeric(df['amount'])",
    "df[['id', 'amount']].apply(pd.to_numeric)",
    "try:\n    pd.to_numeric(df.amount)\nexcept ValueError:\n    raise RuntimeError('bad amounts') from None",
]
ROWS = [
    *((code, [2, 5], ["rate"]) for code in NULL_RATE),
    *((code, [1, 4], ["qty"]) for code in NEGATIVE_QTY),
    *((code, [2, 3], ["id"]) for code in REPEATED_ID),
    *((code, [3, 4], ["code"]) for code in STRANGE_CODE),
    *((code, [2, 4], ["amount"]) for code in NOT_A_NUMBER),
    ("pd.to_datetime(df.day)", [3], ["day"]),
    ("pd.to_datetime(df.day, format='%d/%m/%Y')", [0, 1, 4], ["day"]),
    ("assert df.index.is_unique", [0, 1], []),
    ("assert df.duplicated(subset='id').sum() == 0", [3], ["id"]),
    ("assert (df.qty > df.id).all()", [1, 2, 4, 5], ["id", "qty"]),
    ("assert df.rate.notna().all() and (df.qty > 0).all()", [1, 2, 4, 5], ["qty", "rate"]),
]
TABLE = [
    "assert len(df) > 100",
    "assert len(df) == 5",
    "assert df.shape[0] <= 3",
    "assert 10 <= len(df) <= 20",
    "n = len(df)\nif n < 100: raise ValueError(n)",
    "assert df.qty.sum() == 100",
    "assert (df.code == 'C').any()",
    "assert (df.qty > 0).sum() == 2",
    "assert (df.qty > 6).mean() > 0.3",
    "assert 'price' in df.columns",
    "assert (df[['id', 'rate']].isna().mean() < 0.1).all()",
    "assert (df.qty.quantile([0.1, 0.9]) > 0).all()",
    "assert df.code.astype('category').cat.categories.isin(['A']).all()",
    "assert df.qty.is_monotonic_increasing",
]
NOTHING = [
    "df.price",
    "df['price']",
    "1 / 0",
    "raise ValueError(df.rate.isna().sum())",
    "limit = 3\nassert limit > 5, df.rate.isna().sum()",
    "assert df is None",
    "assert df.price.notna().all()",
    "assert df.id.notna().all(); raise ValueError",
    "if df.rate.isna().any():\n    open('/no/such/file')",
    "if df.rate.isna().any():\n    token = None\n    if token is None:\n        raise ValueError",
    "if not df.empty:\n    for sent in [False]:\n        if sent: return\n    raise ConnectionError",
    "errors = []\nif df.rate.hasnans: errors.append('rate')\nerrors = ['other']\nassert not errors",
    "errors, notes = ['other'], []\nif df.rate.hasnans: notes.append('rate')\nassert not errors",
    "token = None\nif not df.empty and token is None: raise ValueError",
    "if df.rate.isna().any(): sys.exit(0)",
    "if df.rate.isna().any(): raise KeyboardInterrupt",
    "try:\n    assert df.rate.notna().all()\nexcept AssertionError:\n    1 / 0",
    "try:\n    assert df.rate.notna().all()\nexcept AssertionError:\n    pass\nraise ValueError",
    "try:\n    assert df.rate.notna().all()\nfinally:\n    df = df.fillna({'rate': 0})",
    "n = df.rate.isna().sum()\nn = 7\nassert n == 0",
    "n = df.rate.isna().sum()\ndf = df.iloc[::-1]\nassert n == 0",
    "df.qty.astype('no such type')",
    "pd.to_numeric(df.qty, downcast='no such type')",
    "df.merge(df, on='price', validate='1:1')",
    "for _, row in df.iterrows():\n    limit = 3\n    assert limit > 5",
]
