"""Runs the Python blocks of the README and of docs/, page by page."""

import runpy
from pathlib import Path

import pytest

PAGES = runpy.run_path(str(Path(__file__).parents[1] / "docs/pages.py"))
BLOCKS = list(PAGES["blocks"]("python"))


@pytest.mark.parametrize("page", sorted({block.page for block in BLOCKS}), ids=lambda p: p.name)
def test_the_blocks_of_a_page_run(
    page: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in BLOCKS:
        if block.page == page:
            exec(compile("\n" * (block.line - 1) + block.code, page, "exec"), names)
