"""Holds the Markdown pages to the code.

    pages.py links                      every relative link leads to a file, and to its heading
    pages.py commands FOLDER            every `lanewise` command of a shell block succeeds
    pages.py table PROGRAM              the operator table is what PROGRAM prints
    pages.py update                     writes that table, from build/release/bin/operator_table
    pages.py source LANGUAGE FILE       writes a program that runs the blocks of `cpp` or `c`

Each block of C++ stands alone, and may use `lw` and the arrays named below. The blocks of C on one
page follow each other, with the same arrays, and so do those of Python, which tests/python runs. A
block under a line `<!-- not run: REASON -->` is left out.
"""

import difflib
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = sorted({*MANUAL, *ROOT.glob("*.md"), *ROOT.glob("*/README.md")})

# Each is 16 MiB of zeros.
ARRAYS = "x y w b dx dy dw db gate keys values mean variance scales zero_points"

FENCE = re.compile(r"^(<!-- not run: .+? -->\n)?```(\w*)\n((?:.*\n)*?)```$", re.MULTILINE)
TABLE = re.compile(r"(<!-- The operator table.*?-->\n)(.*?)(<!-- End of)", re.DOTALL)
OPERATORS = ROOT / "docs/operators.md"


class Block(NamedTuple):
    page: Path
    line: int  # Of the first line of its code.
    code: str


def blocks(language: str) -> Iterator[Block]:
    for page in MANUAL:
        text = page.read_text(encoding="utf-8")
        for found in FENCE.finditer(text):
            if found[2] == language and not found[1]:
                yield Block(page, text.count("\n", 0, found.start(3)) + 1, found[3])


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    """The names that GitHub gives the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def check_links() -> Iterator[str]:
    for page in PAGES:
        text = re.sub(r"`[^`\n]*`", "", prose(page))
        for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", text):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                yield f"{page}: the link to {link} leads nowhere"


def check_commands(folder: str) -> Iterator[str]:
    environment = os.environ | {"PATH": folder + os.pathsep + os.environ["PATH"]}
    commands = {
        re.sub(r"^lanewise bench", "lanewise bench --seconds 0.001", line): block.page
        for block in blocks("sh")
        for line in block.code.replace("\\\n", "").splitlines()
        if line.startswith("lanewise ")
    }
    if not commands:
        yield "no page has a command"
    for command, page in commands.items():
        run = subprocess.run(
            command, shell=True, cwd=ROOT, env=environment, capture_output=True, text=True
        )
        if run.returncode != 0:
            yield f"{page}: `{command}` failed:\n{run.stderr}"


def page_with_table(program: str | Path) -> str:
    table = subprocess.check_output([program], encoding="utf-8")
    text, count = TABLE.subn(
        lambda found: found[1] + "\n" + table + "\n" + found[3], OPERATORS.read_text("utf-8")
    )
    if count != 1:
        sys.exit(f"{OPERATORS} has no place for the table")
    return text


def check_table(program: str) -> Iterator[str]:
    written = OPERATORS.read_text("utf-8").splitlines()
    planned = page_with_table(program).splitlines()
    yield from difflib.unified_diff(written, planned, str(OPERATORS), "planned", lineterm="", n=0)


def source(language: str) -> str:
    """Errors and failures in the program are reported at their place in the page."""
    found = list(blocks(language))
    if not found:
        sys.exit(f"no page has a block of {language}")
    include = re.compile(r"^#include .*", re.MULTILINE)
    lines = sorted({line for block in found for line in include.findall(block.code)})
    lines += ["#include <stdio.h>", "#include <stdlib.h>"]
    if language == "cpp":
        lines.append("namespace lw = lanewise;")
    lines.append("int main(void) {")
    lines += [f"float* {name} = (float*)calloc(1 << 22, 4);" for name in ARRAYS.split()]
    for _, together in groupby(found, lambda block: block.page if language == "c" else block):
        lines.append("{")
        for page, line, code in together:
            lines.append(f'fputs("{page}:{line}\\n", stderr);')
            lines += [f'#line {line} "{page}"', include.sub("", code)]
        if language == "c":
            lines.append("if (*lanewise_last_error()) return puts(lanewise_last_error()), 1;")
        lines.append("}")
    lines += [f"free({name});" for name in ARRAYS.split()]
    return "\n".join(lines) + "\n}\n"


def main() -> None:
    problems: list[str] = []
    match sys.argv[1:]:
        case ["links"]:
            problems += check_links()
        case ["commands", folder]:
            problems += check_commands(folder)
        case ["table", program]:
            problems += check_table(program)
        case ["update"]:
            page = page_with_table(ROOT / "build/release/bin/operator_table")
            OPERATORS.write_text(page, "utf-8")
        case ["source", "cpp" | "c" as language, file]:
            Path(file).write_text(source(language), "utf-8")
        case _:
            sys.exit(__doc__)
    if problems:
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main()
