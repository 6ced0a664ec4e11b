"""Times whole models under torch.compile(backend="lanewise"), beside other ways to run them."""

import argparse
import importlib.metadata
import statistics
import sys
from pathlib import Path

import numpy as np
from contenders import Task, variants
from networks import INFERENCE, NETWORKS
from race import Runner, prepared, race

# With the package that each comes from.
CONTENDERS = {
    "lanewise": "lanewise",
    "eager": "torch",
    "inductor": "torch",
    "onnxruntime": "onnxruntime",
    "openvino": "openvino",
}
PEERS = ("eager", "inductor", "onnxruntime")
# Of eager's largest magnitude. In training, a rounding that flips a ReLU moves the gradient.
INFERENCE_TOLERANCE = 1e-4
TRAINING_TOLERANCE = 2e-2

# For each contender, its time in each round.
Times = dict[str, list[float]]


def check(runners: list[Runner], name: str) -> None:
    """Exits unless all results are close to the first."""
    tolerance = INFERENCE_TOLERANCE if name in INFERENCE else TRAINING_TOLERANCE
    expected = runners[0].result
    for runner in runners[1:]:
        if runner.result.shape != expected.shape:
            sys.exit(f"{name}: {runner.name} gives the shape {runner.result.shape}")
        error = np.abs(runner.result - expected).max() / np.abs(expected).max()
        if not error <= tolerance:
            sys.exit(
                f"{name}: {runner.name} differs from eager by {error:.1e} of the largest value"
            )


def measure(task: Task, contenders: list[str], seconds: float) -> Times:
    # Eager PyTorch always runs, and first: it is the reference.
    ways = {way: who for who in ["eager", *contenders] for way in variants(who, task.name)}
    with prepared(list(ways), task) as runners:
        check(runners, task.name)
        race(runners, seconds)
    times: Times = {}
    for who, runner in zip(ways.values(), runners, strict=True):
        times[who] = min(times.get(who, runner.times), runner.times, key=min)
    return times


def ratios(times: Times) -> dict[str, float]:
    """The columns after the times. Above 1, Lanewise is faster."""
    if "lanewise" not in times:
        return {}
    own = times["lanewise"]
    peers = [times[who] for who in PEERS if who in times]
    columns = {
        "ratio": min(map(min, peers)) / min(own),
        "by rounds": min(statistics.median(np.divide(peer, own)) for peer in peers),
    }
    if "openvino" in times:
        columns["to openvino"] = min(times["openvino"]) / min(own)
    return columns


def print_row(title: str, cells: list[str]) -> None:
    print(f"{title:18}" + "".join(f"{cell:>12}" for cell in cells), flush=True)


def print_table(tasks: list[Task], contenders: list[str], seconds: float) -> None:
    columns = list(ratios({who: [1.0] for who in contenders}))
    print()
    print_row(f"{tasks[0].threads} thread{'s' * (tasks[0].threads > 1)}", contenders + columns)
    inference = []
    for task in tasks:
        times = measure(task, contenders, seconds)
        row = ratios(times)
        cells = [f"{min(times[who]) * 1e3:.1f} ms" if who in times else "" for who in contenders]
        print_row(task.name, cells + [f"{ratio:.2f}" for ratio in row.values()])
        if task.name in INFERENCE:
            inference.append(row)
    if columns and len(inference) > 1:
        means = [statistics.geometric_mean(row[column] for row in inference) for column in columns]
        print_row("inference, mean", [""] * len(contenders) + [f"{mean:.2f}" for mean in means])


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench pytorch", description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(NETWORKS)}")
    parser.add_argument("--threads", default="1,2", help="for all contenders; 1,2 by default")
    parser.add_argument(
        "--contenders", default=",".join(CONTENDERS), help="%(default)s by default; eager always"
    )
    parser.add_argument(
        "--seconds", type=float, default=6, help="of rounds for a line; 6 by default"
    )
    options = parser.parse_args()

    chosen = options.contenders.split(",")
    for given, known in (options.models, NETWORKS), (chosen, CONTENDERS):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"'{unknown[0]}' is none of {', '.join(known)}")
    counts = options.threads.split(",")
    if not all(count.isdecimal() and int(count) > 0 for count in counts):
        parser.error(f"--threads is '{options.threads}', but must list positive numbers")

    contenders = [who for who in CONTENDERS if who in chosen or who == "eager"]
    packages = dict.fromkeys(CONTENDERS[who] for who in contenders)
    print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages))
    print("A ratio is the time of the fastest of eager, inductor and onnxruntime over Lanewise's.")
    options.cache.mkdir(parents=True, exist_ok=True)
    for count in counts:
        tasks = [Task(name, int(count), options.cache) for name in options.models or NETWORKS]
        print_table(tasks, contenders, options.seconds)


if __name__ == "__main__":
    main()
