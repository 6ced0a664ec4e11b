"""What a run of lanewise-compare says of one workload."""

from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any

NOTES = {
    "†": "Without the lines on which oneDNN runs its slow reference code.",
    "‡": "oneDNN runs reference code, or emulates bf16 on this CPU.",
}


@dataclass(frozen=True)
class Figure:
    """A workload on one number of threads. A ratio is oneDNN's time over Lanewise's."""

    threads: int
    ratio: float
    worst: float
    worst_line: str


@dataclass(frozen=True)
class Row:
    label: str
    arguments: str
    figures: list[Figure]
    mark: str  # One of NOTES, or empty.


def row_of(run: dict[str, Any]) -> Row:
    """`run` is the program's JSON, with the row's label and arguments."""
    has_bf16 = run["target"].endswith(("bf16", "i8mm"))
    mark = "‡" if "dt=bf16" in run["arguments"] and not has_bf16 else ""
    figures = []
    for workload in run["workloads"]:
        lines = [line for line in workload["problems"] if "ratio" in line]
        if not lines:
            continue
        ratio = workload["ratio"]
        fair = [line for line in lines if not line["peer_implementation"].startswith("ref")]
        if len(fair) < len(lines) and (workload["network"] or not fair):
            mark = "‡"
        elif len(fair) < len(lines):
            mark = mark or "†"
            ratio = geometric_mean(line["ratio"] for line in fair)
        worst = min(lines, key=lambda line: line["ratio"])
        figures.append(Figure(workload["threads"], ratio, worst["ratio"], worst["problem"]))
    return Row(run["label"], run["arguments"], figures, mark)


def footnotes(rows: list[Row]) -> str:
    marks = {row.mark for row in rows}
    return " ".join(f"{mark} {note}" for mark, note in NOTES.items() if mark in marks)


def threads_text(threads: int) -> str:
    return f"{threads} thread{'' if threads == 1 else 's'}"


def ratio_text(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio < 10 else f"{ratio:.0f}"
