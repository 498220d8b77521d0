"""What the page's script is given: the report's tasks, cut to size, each with its rows."""

from __future__ import annotations

from provenance._report import wording
from provenance._report.expectations import expectation_code
from provenance._report.wording import Data

_STEPS, _FEWEST_STEPS, _LONGEST_STATEMENT = 1_000, 4, 500  # the first for the whole page
_MEASURES = ("support", "reach", "output_support", "output_reach")


def payload(report: Data) -> Data:
    bench, tasks = report.get("workbench", {}), report.get("tasks", [])
    lights = dict(bench.get("task_lights", []))
    finding_lights = dict(enumerate(bench.get("finding_lights", [])))
    return {
        "findings": [
            {"task": finding["task"], **_forms(finding["predicate"]), "light": finding_lights.get(number)}
            for number, finding in enumerate(report["findings"])
        ],
        "tasks": [_task(report, task, lights.get(task["name"], []), _STEPS // len(tasks)) for task in tasks],
        "frames": bench.get("frames", []),
        "patterns": bench.get("patterns", []),
    }


def _task(report: Data, task: Data, lights: list[int], most_steps: int) -> Data:
    blamed = {
        (finding["step"]["file"], finding["step"]["line"], finding["step"]["operation"]): rank
        for rank, finding in reversed(list(enumerate(report["findings"], 1)))
        if finding["task"] == task["name"]
    }
    steps = [_step(step, blamed.get((step["file"], step["line"], step["operation"]))) for step in task["steps"]]
    kept = [step for place, step in enumerate(steps) if place < max(most_steps, _FEWEST_STEPS) or step["blamed"]]
    numbers = iter(lights)
    clusters = [
        {
            "columns": cluster["columns"],
            "output": cluster.get("output"),
            "explanations": [
                {**_forms(each["predicate"]), "shares": [each[m] for m in _MEASURES], "light": next(numbers, None)}
                for each in cluster["explanations"]
            ],
        }
        for cluster in task["clusters"]
    ]
    left_out = task.get("steps_left_out", 0) + len(steps) - len(kept)
    return {
        "name": task["name"],
        "about": _about(task),
        "steps": kept,
        "steps_left_out": left_out,
        "clusters": clusters,
    }


def _about(task: Data) -> str:
    degree = task.get("degree_of_error")
    sentences = [
        task.get("untraced"),
        task.get("run_id") and f"It ran in {task['run_id']}.",
        task.get("instances", 1) > 1 and f"{task['instances']:,} instances, shown together.",
        task["upstream"] and f"After {', '.join(task['upstream'][:6])}{' and others' * (len(task['upstream']) > 6)}.",
        degree is not None and f"Degree of error: {wording.percent(degree)}.",
        task.get("error") and f"It ended with {task['error']}.",
    ]
    return " ".join(sentence for sentence in sentences if sentence)


def _step(step: Data, blamed: int | None) -> Data:
    text = "\n".join(wording.statement(step))
    roles = [f"{role} {', '.join(step[role][:8])}{'…' * (len(step[role]) > 8)}" for role in _roles(step)]
    return {
        "place": wording.place(step),
        "operation": step["operation"],
        "text": text[:_LONGEST_STATEMENT] + "…" * (len(text) > _LONGEST_STATEMENT),
        "rows": step.get("rows"),
        "columns": "; ".join(roles),
        "blamed": blamed,
    }


def _roles(step: Data) -> list[str]:
    is_source = step["operation"] in ("read", "source", "build")  # it adds every column
    return [] if is_source else [role for role in ("keys", "read", "added", "modified") if step.get(role)]


def _forms(predicate: Data) -> Data:
    return {
        "text": predicate["text"],
        "columns": predicate["columns"],
        "sql": predicate["sql"],
        "pandas": predicate.get("pandas") and f"df[{predicate['pandas']}]",
        "gx": expectation_code(predicate),
    }
