"""Lists the public surface, one promise to a line. As a program, it prints the list."""

import inspect
import os
import re
import tempfile
from importlib import import_module
from pathlib import Path

import typer.main

PACKAGES = ("provenance", "provenance.feeds", "xray_airflow", "xray_dagster")
RETURNED = ("_scanning.Scan", "_checking.Check", "_planning.Plan")  # by the methods of a Feed
FOR_AIRFLOW = ("custom_operator_name", "execute_complete")
ROOT = Path(__file__).parents[2]


def parameters(name, function):
    listed = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    yield f"{name}() requires {', '.join(p.name for p in listed if is_required(p)) or 'nothing'}"
    for place, each in enumerate(listed):
        position = f" at {place}" if each.kind == each.POSITIONAL_OR_KEYWORD else ""
        default = "" if each.default is each.empty else f" = {each.default!r}"
        yield f"{name}() takes {'**' * (each.kind == each.VAR_KEYWORD)}{each.name}{default}{position}"


def is_required(parameter):
    return parameter.default is parameter.empty and parameter.kind != parameter.VAR_KEYWORD


def members(name, kind, *, is_made_by_users):
    if is_made_by_users and "__init__" in vars(kind):
        yield from parameters(name, kind.__init__)
    inherited = {member for base in kind.__mro__[1:] for member in vars(base)}
    for member in sorted({*vars(kind), *inspect.get_annotations(kind)} - inherited):
        if not member.startswith("_") and member not in FOR_AIRFLOW:
            value = getattr(kind, member, None)
            yield from parameters(f"{name}.{member}", value) if callable(value) else [f"{name}.{member}"]


def names():
    for package in PACKAGES:
        for name in import_module(package).__all__:
            value, full = getattr(import_module(package), name), f"{package}.{name}"
            yield full
            if inspect.isclass(value):
                yield from members(full, value, is_made_by_users=name not in ("Run", "Report"))
            elif callable(value):
                yield from parameters(full, value)
    for module, name in (each.split(".") for each in RETURNED):
        yield from members(name, getattr(import_module(f"provenance.feeds.{module}"), name), is_made_by_users=False)


def commands(name, command):
    yield name
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    yield from (
        f"{name}: argument {n} is {each.name}{' (required)' * each.required}" for n, each in enumerate(arguments)
    )
    for option in (each for each in command.params if each not in arguments):
        yield from (f"{name} {flag}{' (required)' * option.required}" for flag in option.opts)
    for child, each in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {child}", each)


def routes():
    from xray_airflow._plugin import PREFIX
    from xray_airflow._routes import app

    for route in app.routes:
        queries = [each.alias for each in route.dependant.query_params]
        yield from (f"Airflow: {method} /{PREFIX}{route.path} {' '.join(queries)}".strip() for method in route.methods)
    server = (ROOT / "provenance" / "_ui" / "server.py").read_text()
    for path, query in re.findall(r'case "(/\w*)", (.*):', server):
        yield f"xray ui: {path} {' '.join(re.findall(r'[a-z]+(?=.:)', query))}".strip()


def variables():
    sources = [file for package in PACKAGES for file in (ROOT / package).rglob("*.py")]
    return {f"${name}" for file in sources for name in re.findall(r'"(XRAY_[A-Z_]+)"', file.read_text())}


if __name__ == "__main__":
    from provenance._cli import app

    with tempfile.TemporaryDirectory() as home:
        os.environ["AIRFLOW_HOME"] = home
        lines = {*names(), *commands("xray", typer.main.get_command(app)), *routes(), *variables()}
    print("\n".join(sorted(lines)))
