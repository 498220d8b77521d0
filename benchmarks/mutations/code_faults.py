"""Slips that a person could make in any pandas code. Each rule looks at one node of the syntax tree."""

import ast
import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from benchmarks.faults.model import Fault
from benchmarks.mutations.model import Mutation
from benchmarks.mutations.watching import JOINS

Change = tuple[str, ast.AST, str]  # kind, the node to replace, its new text

COMPARISONS = {
    ">": (">=", "<"),
    ">=": (">", "=="),
    "<": ("<=", ">"),
    "<=": ("<", "=="),
    "==": ("!=", ">="),
    "!=": ("==",),
}
SIGNS = {ast.Gt: ">", ast.GtE: ">=", ast.Lt: "<", ast.LtE: "<=", ast.Eq: "==", ast.NotEq: "!="}
OPERATORS = {
    ast.BitAnd: ("comparison", "|"),
    ast.BitOr: ("comparison", "&"),
    ast.Div: ("cast", "//"),
    ast.Add: ("constant", "-"),
}
METHODS = {
    "comparison": {"isna": "notna", "notna": "isna", "lt": "le", "gt": "ge"},
    "fill": {"ffill": "bfill"},
    "parsing": {"upper": "lower", "lower": "upper", "title": "capitalize", "lstrip": "rstrip"},
}
AGGREGATES = {
    "sum": ("max", "mean"),
    "mean": ("median", "sum"),
    "median": ("mean", "max"),
    "max": ("min", "last"),
    "min": ("first", "max"),
    "count": ("size", "nunique"),
    "nunique": ("count",),
    "last": ("first",),
}
OMITTED = {"fillna", "dropna", "drop_duplicates", "clip", "strip", "upper", "lower", "replace", "query", "ffill"}
# What a number means depends on the method that it is given to.
NUMBER_KINDS = dict.fromkeys(("between", "clip", "cut", "lt", "gt", "min"), "threshold") | {
    "fillna": "fill",
    "rolling": "grouping",
    "shift": "grouping",
    "round": "cast",
}
PARSING = (("%d/%m", "%m/%d"), ("%m/%d", "%d/%m"), ("%m-%d", "%d-%m"), (r"\d+", r"\d{1,3}"), (r"\d+", r"\d\d\d\d"))


@dataclass(frozen=True)
class Script:
    code: str
    parents: dict[ast.AST, ast.AST]
    frames: list[pd.DataFrame]  # of the correct run, to find columns that could be confused

    def text(self, node: ast.AST) -> str:
        return ast.get_source_segment(self.code, node) or ""

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            yield (node := self.parents[node])

    def given_to(self, node: ast.AST) -> str:
        """The name of the nearest call that has the node among its arguments."""
        for parent in self.ancestors(node):
            if isinstance(parent, ast.Call) and node is not parent.func:
                return name_of(parent)
            node = parent
        return ""

    def keyword(self, node: ast.AST) -> str | None:
        return getattr(self.parents.get(node), "arg", None)

    def look_alikes(self, column: str) -> list[str]:
        frame = max((f for f in self.frames if column in f), key=lambda f: f.shape[1], default=pd.DataFrame())
        return [other for other in frame if other != column and confusable(frame[column], frame[other])]

    def rewritten(self, call: ast.Call, **keywords: str | None) -> str:
        """The call with some keywords set or, if None, removed. What it is called on keeps its lines."""
        kept = [self.text(part) for part in (*call.args, *call.keywords) if getattr(part, "arg", "") not in keywords]
        added = [f"{name}={value}" for name, value in keywords.items() if value is not None]
        return f"{self.text(call.func)}({', '.join(kept + added)})"


def name_of(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def confusable(one: pd.Series, other: pd.Series) -> bool:
    if one.dtype.kind in "if" and other.dtype.kind in "if":
        return 1 / 3 < (one.abs().mean() + 1e-9) / (other.abs().mean() + 1e-9) < 3
    return one.dtype == other.dtype and one.isin(other.dropna().unique()).mean() > 0.3


def other_numbers(value: float) -> list[float]:
    if value == 0:
        return [type(value)(1), type(value)(10)]
    return [value * 10, value * 2, *([value + 1, value // 2] if isinstance(value, int) else [round(value * 0.8, 4)])]


def comparisons(node: ast.AST, script: Script) -> Iterator[Change]:
    match node:
        case ast.Compare(left, [operator], [right]) if type(operator) in SIGNS:
            for sign in COMPARISONS[SIGNS[type(operator)]]:
                yield "comparison", node, f"{script.text(left)} {sign} {script.text(right)}"
        case ast.BoolOp(operator, [left, right]):
            word = "or" if isinstance(operator, ast.And) else "and"
            yield "comparison", node, f"{script.text(left)} {word} {script.text(right)}"
            yield "comparison", node, script.text(left)
        case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
            kind, sign = OPERATORS[type(operator)]
            yield kind, node, f"({script.text(left)}) {sign} ({script.text(right)})"
            if kind == "comparison":
                yield from ((kind, node, script.text(side)) for side in (left, right))
        case ast.Call() if name_of(node) == "between":
            yield "comparison", node, script.rewritten(node, inclusive='"neither"')


def queries(node: ast.AST, script: Script) -> Iterator[Change]:
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and script.given_to(node) == "query":
        for found in re.finditer(r"[<>]=?|[!=]=|\b\d+\b", node.value):
            is_number = found[0].isdigit()
            for new in other_numbers(int(found[0])) if is_number else COMPARISONS[found[0]]:
                text = f"{node.value[: found.start()]}{new}{node.value[found.end() :]}"
                yield "threshold" if is_number else "comparison", node, repr(text)


def numbers(node: ast.AST, script: Script) -> Iterator[Change]:
    if not (isinstance(node, ast.Constant) and type(node.value) in (int, float)):
        return
    parent = script.parents[node]
    parent = script.parents[parent] if isinstance(parent, ast.UnaryOp) else parent
    if isinstance(parent, ast.Slice | ast.Subscript):
        yield from (("parsing", node, str(node.value + step)) for step in (-1, 1))
        return
    kind = "threshold" if isinstance(parent, ast.Compare) else NUMBER_KINDS.get(script.given_to(node), "constant")
    values = [0] if kind == "cast" else other_numbers(node.value) + [0] * (kind == "fill")
    yield from ((kind, node, repr(value)) for value in values)


def mappings(node: ast.AST, script: Script) -> Iterator[Change]:
    """An entry of a dict or of a list of values is lost, or takes its neighbour's value."""
    is_table = isinstance(script.parents.get(node), ast.Assign) or script.given_to(node) in ("isin", "map")
    if isinstance(node, ast.Dict) and is_table:
        for position, value in enumerate(node.values):
            shorter = copy.deepcopy(node)
            del shorter.keys[position], shorter.values[position]
            yield "mapping", node, ast.unparse(shorter)
            yield "mapping", value, script.text(node.values[position - 1])
    elif isinstance(node, ast.List) and is_table and all(isinstance(item, ast.Constant) for item in node.elts):
        yield from (("mapping", node, text) for text in one_short(node))


def one_short(items: ast.List) -> Iterator[str]:
    if len(items.elts) > 1:
        yield from (ast.unparse(ast.List([item for item in items.elts if item is not lost])) for lost in items.elts)


def strings(node: ast.AST, script: Script) -> Iterator[Change]:
    if not (isinstance(node, ast.Constant) and isinstance(text := node.value, str)):
        return
    parent, method = script.parents[node], script.given_to(node)
    yield from (("parsing", node, repr(text.replace(old, new))) for old, new in PARSING if old in text)
    if method in ("agg", "transform", "pivot_table"):
        yield from (("grouping", node, repr(other)) for other in AGGREGATES.get(text, ()))
    if isinstance(parent, ast.Compare):
        yield "constant", node, repr(text.swapcase())
    if script.keyword(node) == "keep":
        yield "dedupe", node, repr("first" if text == "last" else "last")
        yield "dedupe", node, "False"
    if isinstance(parent, ast.Subscript) and isinstance(parent.ctx, ast.Load):
        yield from (("column", node, repr(other)) for other in script.look_alikes(text))


def keys(node: ast.AST, script: Script) -> Iterator[Change]:
    """A join, a grouping or a dedupe loses one of its keys."""
    kinds = {"merge": "join key", "groupby": "grouping", "drop_duplicates": "dedupe", "sort_values": "dedupe"}
    is_argument = isinstance(node, ast.List) and isinstance(script.parents[node], ast.Call | ast.keyword)
    if is_argument and (kind := kinds.get(script.given_to(node))):
        yield from ((kind, node, text) for text in one_short(node))


def joins(node: ast.AST, script: Script) -> Iterator[Change]:
    if not (isinstance(node, ast.Call) and name_of(node) in JOINS):
        return
    for how in ("inner", "left", "outer"):
        yield "join kind", node, script.rewritten(node, how=f'"{how}"')
    for given in node.keywords:
        if given.arg in ("on", "left_on"):
            value = ast.literal_eval(given.value)
            names = value if isinstance(value, list) else [value]
            for name in names:
                if len(names) > 1:  # the column is dropped too, or both sides' copies would get suffixes
                    shorter = script.rewritten(node, on=repr([each for each in names if each != name]))
                    start, partner, end = shorter.rpartition(script.text(node.args[-1]))
                    yield "join key", node, f"{start}{partner}.drop(columns={name!r}){end}"
                for other in script.look_alikes(name):
                    left = repr([other if each == name else each for each in names])
                    right = {"on": None, "right_on": repr(names)} if given.arg == "on" else {}
                    yield "join key", node, script.rewritten(node, left_on=left, **right)


def calls(node: ast.AST, script: Script) -> Iterator[Change]:
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)):
        return
    name, given = node.func.attr, {keyword.arg for keyword in node.keywords}
    for kind, swaps in METHODS.items():
        if name in swaps:
            yield kind, node.func, script.text(node.func).removesuffix(name) + swaps[name]
    if name in OMITTED:
        receiver = node.func.value
        receiver = receiver.value if getattr(receiver, "attr", "") == "str" else receiver
        yield "omission", node, "" if "inplace" in given else script.text(receiver)
    if name == "dropna" and "subset" in given:
        yield "fill", node, script.rewritten(node, subset=None)
    if "na_values" in given:
        yield "parsing", node, script.rewritten(node, na_values=None)
    if name == "sort_values":
        yield "dedupe", node, script.rewritten(node, ascending=str("ascending" in given))
    if name in ("merge", "concat"):
        yield "fill", node, f"{script.text(node)}.dropna()"
        yield "fill", node, f"{script.text(node)}.fillna(0)"


def writes(node: ast.AST, script: Script) -> Iterator[Change]:
    """A new column is narrowed to a type that can't hold it, or has its gaps filled."""
    match node:
        case ast.Assign([ast.Subscript(ast.Name(), ast.Constant())], value) | ast.Lambda(body=value):
            text = script.text(value)
            text = text if isinstance(value, ast.Call | ast.Subscript) else f"({text})"
            for dtype in ("int", '"int8"', '"int16"'):
                yield "cast", value, f"{text}.astype({dtype})"
            yield "fill", value, f"{text}.fillna(0)"


RULES = (comparisons, queries, numbers, mappings, strings, keys, joins, calls, writes)


def spliced(code: str, node: ast.AST, text: str) -> str:
    """Replace a node's text, leaving every later line where it was."""
    lines = code.encode().splitlines(keepends=True)
    start = sum(map(len, lines[: node.lineno - 1])) + node.col_offset
    end = sum(map(len, lines[: node.end_lineno - 1])) + node.end_col_offset
    if lost := node.end_lineno - node.lineno - text.count("\n"):
        text = "(" + text + "\n" * lost + ")"
    return (code.encode()[:start] + text.encode() + code.encode()[end:]).decode()


def code_mutations(code: str, frames: list[pd.DataFrame]) -> Iterator[Mutation]:
    """Every distinct mutant that the rules can make of the code."""
    tree = ast.parse(code)
    script = Script(code, {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}, frames)
    known = {ast.dump(tree)}
    changes = [change for node in ast.walk(tree) for rule in RULES for change in rule(node, script)]
    for kind, node, text in changes:
        mutant = spliced(code, node, text)
        if (meaning := ast.dump(ast.parse(mutant))) not in known:
            known.add(meaning)
            # In a chain, a call's line is that of its method's name.
            line = getattr(node, "func", node).end_lineno if isinstance(node, ast.Call | ast.Attribute) else node.lineno
            old, new = (version.splitlines()[line - 1] for version in (code, mutant))
            yield Mutation(kind, f"{old.strip()}  ->  {new.strip()}", Fault((), edit=(code, mutant)), line)
