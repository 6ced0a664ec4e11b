"""Rates the inner loops of generated AArch64 kernels with llvm-mca. All figures are modelled."""

import argparse
import functools
import json
import re
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

# Version 14, for one, silently models another core.
MCA = "llvm-mca-19"
ITERATIONS = 200

# Each core, with the targets that it runs.
MACHINES = [
    ("neoverse-n1", "neon_dot"),
    ("neoverse-v1", "neon_i8mm"),
    ("neoverse-v1", "sve256_i8mm"),
    ("neoverse-v2", "neon_i8mm"),
    ("neoverse-v2", "sve128_i8mm"),
]

# How many multiply-adds an instruction does for each 32-bit lane.
MULTIPLY_ADDS = {
    re.compile(r"(fmla|fmlal|fmad) [vz]"): 1,
    re.compile(r"bfdot "): 2,
    re.compile(r"([su]+dot|bfmmla) "): 4,
    re.compile(r"[su]+mmla "): 8,
}
ARITHMETIC = re.compile(r"(?!ld|st|mov)\w+ [vzp]\d")
STACK = re.compile(r"\[sp\b|x16, sp\b")
BRANCH = re.compile(r"b\.\w+ 0x([0-9a-f]+)")


@dataclass(frozen=True)
class Request:
    """A line of the list."""

    kernel: str
    least_share: float | None
    problem: str


@dataclass(frozen=True)
class Loop:
    kernel: str
    instructions: list[str]

    def count(self, pattern: re.Pattern[str]) -> int:
        return sum(pattern.match(instruction) is not None for instruction in self.instructions)

    def multiply_adds(self) -> int:
        return sum(each * self.count(pattern) for pattern, each in MULTIPLY_ADDS.items())

    def spills(self) -> int:
        return sum(STACK.search(instruction) is not None for instruction in self.instructions)


def output_of(command: list[str], given: str = "") -> str:
    result = subprocess.run(command, input=given, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{result.stderr.strip()}")
    return result.stdout


def read_requests(path: Path) -> list[Request]:
    try:
        lines = path.read_text().splitlines()
    except (OSError, UnicodeDecodeError) as error:
        sys.exit(f"cannot read {path}: {error}")

    requests = []
    for number, line in enumerate(lines, 1):
        if not (content := line.partition("#")[0].strip()):
            continue
        fields = re.fullmatch(r"([^|]+?)\s*\|\s*(?:(\d+)%)?\s*\|([^|]+)", content)
        if fields is None:
            sys.exit(f"{path}:{number}: a line is 'KERNEL | [SHARE%] | PROBLEM'")
        kernel, percent, problem = fields.groups()
        requests.append(Request(kernel, int(percent) / 100 if percent else None, problem.strip()))
    if not requests:
        sys.exit(f"{path} lists no loop")
    return requests


def innermost_loops(kernel: str, assembly: str) -> list[Loop]:
    """The stretches that end in a backward branch and hold no other."""
    instructions = [
        " ".join(line.partition(":\t")[2].partition("//")[0].split())
        for line in assembly.splitlines()
        if ":\t" in line
    ]
    loops = []
    previous_end = -1
    for end, instruction in enumerate(instructions):
        branch = BRANCH.match(instruction)
        if branch and (begin := int(branch[1], 16) // 4) <= end:
            if begin > previous_end:
                loops.append(Loop(kernel, instructions[begin : end + 1]))
            previous_end = end
    return loops


@functools.cache
def explain(lanewise: Path, problem: str, target: str) -> str:
    return output_of([str(lanewise), "explain", "--asm", "--target", target, *problem.split()])


def main_loop(lanewise: Path, request: Request, target: str) -> Loop:
    """Of the innermost loops in the requested kernels, the one with the most arithmetic."""
    loops = []
    for listing in explain(lanewise, request.problem, target).split("\nassembly of ")[1:]:
        kernel, _, assembly = listing.partition("\n")
        if kernel.startswith(request.kernel):
            loops += innermost_loops(kernel, assembly)
    if not loops:
        sys.exit(f"on {target}, '{request.problem}' has no loop in a kernel '{request.kernel}...'")
    return max(loops, key=lambda loop: loop.count(ARITHMETIC))


def cycles_per_turn(core: str, instructions: list[str]) -> float:
    command = [MCA, "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}", "--json"]
    [region] = json.loads(output_of(command, "\n".join(instructions)))["CodeRegions"]
    return float(region["SummaryView"]["TotalCycles"]) / ITERATIONS


def peak(core: str, target: str) -> int:
    """The multiply-adds a cycle that the model gives to independent sums."""
    is_neon = target.startswith("neon")
    form = "fmla v{}.4s, v0.4s, v1.4s" if is_neon else "fmla z{}.s, p0/m, z0.s, z1.s"
    sums = [form.format(register) for register in range(8, 32)]
    return round(len(sums) / cycles_per_turn(core, sums))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench model", description=__doc__)
    default = Path(__file__).with_name("loops.txt")
    parser.add_argument("list", nargs="?", type=Path, default=default, help=f"like {default}")
    parser.add_argument("--loops", action="store_true", help="print each loop's instructions")
    parser.add_argument("--lanewise", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    requests = read_requests(arguments.list)
    peaks = {machine: peak(*machine) for machine in MACHINES}

    print(f"Modelled by {MCA}, not measured: every load hits L1 and every branch is predicted.")
    print("FMA is the multiply-adds' share of the f32 peak; busy is all vector arithmetic's.")
    row = "  {:<12} {:<11} {:>12} {:>7} {:>5} {:>5} {:>6}  {}"
    print(row.format("core", "target", "instructions", "cycles", "FMA", "busy", "spills", "kernel"))
    misses = []
    sve_over_neon = []
    for request in requests:
        print(f"\n{request.kernel}: {request.problem}")
        turns = {}
        for (core, target), rate in peaks.items():
            loop = main_loop(arguments.lanewise, request, target)
            cycles = turns[core, target] = cycles_per_turn(core, loop.instructions)
            share = loop.multiply_adds() / (rate * cycles)
            busy = loop.count(ARITHMETIC) / (rate * cycles)
            figures = (len(loop.instructions), f"{cycles:.1f}", f"{share:.0%}", f"{busy:.0%}")
            print(row.format(core, target, *figures, loop.spills(), loop.kernel))
            if arguments.loops:
                print("".join(f"      {instruction}\n" for instruction in loop.instructions))
            least = request.least_share
            if least is not None and (share < least or loop.spills() > 0):
                misses.append(f"{loop.kernel}, {target} on {core}: needs {least:.0%} and no spill")
        sve, neon = turns["neoverse-v2", "sve128_i8mm"], turns["neoverse-v2", "neon_i8mm"]
        sve_over_neon.append(sve / neon)

    ratio = statistics.geometric_mean(sve_over_neon)
    print(f"\nOn neoverse-v2, sve128 takes {ratio:.2f} times neon's cycles, in the geometric mean.")
    if misses:
        sys.exit("\n".join(misses))


if __name__ == "__main__":
    main()
