"""Runs clang-tidy on C++ files, and skips those that passed before with the same inputs."""

import argparse
import functools
import hashlib
import json
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TIDY = shutil.which("clang-tidy-22") or "clang-tidy-19"
SCAN = "clang-scan-deps-19"
CLANG = "/usr/lib/llvm-19/bin/clang++"
WORTH_PRECOMPILING = 6


@dataclass(frozen=True)
class Unit:
    """A source file, with everything that clang-tidy's verdict on it depends on."""

    source: Path
    flags: list[str]
    inputs: list[Path]


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def openmp_flags(compiler: str, cache: Path) -> list[str]:
    """Lends clang the compiler's omp.h: Debian's libomp-dev packages evict each other."""
    header = Path(output_of(compiler, "-print-file-name=include/omp.h").strip())
    link = cache / "include" / "omp.h"
    if header.is_file() and link.resolve() != header.resolve():
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(header)
    # GCC's header gives this attribute an argument, which clang rejects.
    return ["-isystem", str(link.parent), "-D__malloc__(deallocator)=__malloc__"]


def split_prefix(flags: list[str]) -> tuple[list[str], str | None]:
    """The flags without the header that the build precompiles, and that header."""
    if "-include" not in flags:
        return flags, None
    at = flags.index("-include")
    return flags[:at] + flags[at + 2 :], flags[at + 1]


def precompile(units: list[Unit], folder: Path) -> dict[tuple[str, ...], list[str]]:
    """For the flags that several units share, those that make clang skip the same parsing."""
    compiler = Path(shutil.which(TIDY) or TIDY).resolve().with_name("clang++")
    options = {}
    for number, (flags, count) in enumerate(Counter(tuple(unit.flags) for unit in units).items()):
        own, prefix = split_prefix(list(flags))
        if prefix is not None and count >= WORTH_PRECOMPILING and compiler.exists():
            result = str(folder / f"{number}.pch")
            header = ["-w", "-fpch-instantiate-templates", "-x", "c++-header", prefix]
            output_of(str(compiler), *own, *header, "-o", result)
            own += ["-include-pch", result]
        options[flags] = own
    return options


def read_flags(build: Path, cache: Path) -> dict[Path, list[str]]:
    """The flags of each source file of the build. Assertions stay on, so that they are linted."""
    entries = json.loads((build / "compile_commands.json").read_text())
    extra = openmp_flags(shlex.split(entries[0]["command"])[0], cache)
    # clang would blame callers of std::stable_sort for what libstdc++ 12 calls inside it.
    extra += ["-UNDEBUG", "-Wno-deprecated-declarations"]
    flags = {}
    for entry in entries:
        words = [word for word in shlex.split(entry["command"]) if word != "-Werror"]
        if Path(entry["file"]).is_relative_to(build.resolve()):
            continue
        flags[Path(entry["file"]).resolve()] = words[1 : words.index("-o")] + extra
    return flags


def scan(flags: dict[Path, list[str]], jobs: int) -> list[Unit]:
    """Finds the files that each source includes."""
    commands = [
        {
            "directory": str(ROOT),
            "file": str(source),
            "arguments": [CLANG, *split_prefix(words)[0], str(source)],
        }
        for source, words in flags.items()
    ]
    with tempfile.NamedTemporaryFile("w", suffix=".json") as database:
        json.dump(commands, database)
        database.flush()
        rules = output_of(SCAN, f"-compilation-database={database.name}", "-j", str(jobs))
    units = []
    for rule in rules.replace("\\\n", " ").splitlines():
        words = rule.partition(": ")[2].replace("\\ ", "\0").split()
        inputs = [real_path(word.replace("\0", " ")) for word in words]
        units.append(Unit(inputs[0], flags[inputs[0]], inputs))
    return units


@functools.cache
def real_path(name: str) -> Path:
    return Path(name).resolve()


@functools.cache
def fingerprint(file: Path) -> str:
    return f"{file} {hashlib.sha256(file.read_bytes()).hexdigest()}"


def key_of(unit: Unit, version: str) -> str:
    """A hash of the unit's inputs that does not depend on where the checkout lies."""
    folders = [folder for folder in unit.source.parents if folder.is_relative_to(ROOT)]
    settings = [file for folder in folders if (file := folder / ".clang-tidy").is_file()]
    parts = [version, *split_prefix(unit.flags)[0], *map(fingerprint, unit.inputs + settings)]
    return hashlib.sha256("\n".join(parts).replace(str(ROOT), "").encode()).hexdigest()


def select(units: list[Unit], files: list[Path]) -> list[Unit]:
    """The units of the named sources, and the smallest one for each header that those miss."""
    chosen = [unit for unit in units if unit.source in files]
    for file in files:
        if not any(file in unit.inputs for unit in chosen):
            readers = [unit for unit in units if file in unit.inputs]
            if not readers:
                sys.exit(f"{file.relative_to(ROOT)}: no target of the build compiles this file")
            chosen.append(min(readers, key=lambda unit: len(unit.inputs)))
    return chosen


def passes(unit: Unit, flags: list[str], stamp: Path) -> bool:
    result = subprocess.run(
        [TIDY, "--quiet", str(unit.source), "--", *flags],
        check=False,
        capture_output=True,
        text=True,
    )
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
        return False
    print(f"  {unit.source.relative_to(ROOT)}", flush=True)
    stamp.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="a configured build folder")
    parser.add_argument("--cache", type=Path, required=True, help="where passes are recorded")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("files", type=real_path, nargs="+")
    options = parser.parse_args()

    options.cache.mkdir(parents=True, exist_ok=True)
    try:
        units = select(scan(read_flags(options.build, options.cache), options.jobs), options.files)
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error.cmd[0]} failed")

    version = output_of(TIDY, "--version").splitlines()[0]
    # The largest go first, so that no core is left with a long one at the end.
    units.sort(key=lambda unit: -len(unit.inputs))
    stamped = [(unit, options.cache / key_of(unit, version)) for unit in units]
    work = [(unit, stamp) for unit, stamp in stamped if not stamp.exists()]
    print(f"  {len(work)} to check, {len(units) - len(work)} unchanged", flush=True)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.jobs) as pool:
        flags = precompile([unit for unit, _ in work], Path(folder))
        checks = [(unit, flags[tuple(unit.flags)], stamp) for unit, stamp in work]
        verdicts = list(pool.map(lambda check: passes(*check), checks))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
