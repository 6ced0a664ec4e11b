"""Times each family's main workloads beside oneDNN, prints their table and draws their chart."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from chart import draw
from figures import Row, footnotes, ratio_text, row_of, threads_text

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


def workloads(words: list[str]) -> list[tuple[str, str]]:
    """The labels and arguments of the rows whose arguments have all these words."""
    lines = (HERE / "workloads.txt").read_text("utf-8").splitlines()
    rows = [line.partition(": ")[::2] for line in lines if not line.startswith("#")]
    return [row for row in rows if set(words) <= set(row[1].split())]


def measure(label: str, arguments: str, options: argparse.Namespace) -> dict[str, Any]:
    print(arguments, file=sys.stderr)
    command = [options.program, *arguments.split(), "--json"]
    command += ["--threads", options.threads, "--seconds", options.seconds]
    run = subprocess.run(command, capture_output=True, text=True)
    messages = [line for line in run.stderr.splitlines() if not line.startswith("[")]
    for message in messages:
        print(f"  {message}", file=sys.stderr)
    if run.returncode != 0:
        sys.exit(f"`./dev bench {arguments}` failed, and shows on which line")
    return {
        "label": label,
        "arguments": arguments,
        "threads": options.threads,
        "disturbed": any(message.startswith("warning") for message in messages),
        **json.loads(run.stdout),
    }


def table(rows: list[Row], threads: list[int]) -> str:
    lines = [["Workload", *map(threads_text, threads), "Worst line", "Its ratio"]]
    for row in rows:
        if not row.figures:
            continue
        worst = min(row.figures, key=lambda figure: figure.worst)
        lines.append(
            [
                f"`{row.arguments}` {row.mark}".rstrip(),
                *(ratio_text(figure.ratio) for figure in row.figures),
                f"`{worst.worst_line}`",
                f"{ratio_text(worst.worst)} on {threads_text(worst.threads)}",
            ]
        )
    cells = ["| " + " | ".join(line) + " |" for line in lines]
    cells.insert(1, "|---" * len(lines[0]) + "|")
    return "\n".join([*cells, "", footnotes(rows)]).rstrip()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench headline", description=__doc__)
    parser.add_argument("program", help=argparse.SUPPRESS)
    parser.add_argument(
        "words",
        nargs="*",
        help="measures only the rows with these arguments again, and keeps the last run's others",
    )
    parser.add_argument("--threads", default="1,2", help="by default 1,2")
    parser.add_argument("--seconds", default="0.15", help="the time to spend on a line; 0.15")
    parser.add_argument("--redraw", action="store_true", help="measures nothing again")
    parser.add_argument("--chart", type=Path, default=ROOT / "docs/ratios.svg", metavar="FILE")
    options = parser.parse_intermixed_args()

    record = Path(options.program).parents[1] / "headline.json"
    resumes = (options.words or options.redraw) and record.exists()
    runs = json.loads(record.read_text("utf-8")) if resumes else {}
    chosen = [] if options.redraw else workloads(options.words)
    if options.words and not chosen:
        parser.error(f"no row of {HERE / 'workloads.txt'} has {' '.join(options.words)}")
    for label, arguments in chosen:
        runs[arguments] = measure(label, arguments, options)
        record.write_text(json.dumps(runs), "utf-8")

    ordered = [runs[arguments] for _, arguments in workloads([]) if arguments in runs]
    ordered = [run for run in ordered if run["threads"] == options.threads]
    if not ordered:
        sys.exit(f"no row has been measured with --threads {options.threads}")
    threads = [workload["threads"] for workload in ordered[0]["workloads"]]
    rows = [row_of(run) for run in ordered]
    first = ordered[0]
    subtitle = f"{first['cpu']}, {first['target']}. In f32 unless stated."
    if disturbed := [run["arguments"] for run in ordered if run["disturbed"]]:
        subtitle += " Other work disturbed this run."
        print("Measure these again: " + "; ".join(disturbed), file=sys.stderr)
    print(f"{subtitle}\n\n{table(rows, threads)}")
    options.chart.write_text(
        draw(rows, threads, f"Times as fast as {first['peer']}", subtitle), "utf-8"
    )
    print(f"The chart is {options.chart}, and each line's times are in {record}", file=sys.stderr)


if __name__ == "__main__":
    main()
