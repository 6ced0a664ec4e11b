"""Draws ratios as bars from 1, on a logarithmic scale, in two columns of an SVG."""

import math
from collections.abc import Iterator
from html import escape

from figures import Row, footnotes, ratio_text, threads_text

TICKS = (0.5, 1, 2, 4, 8)
LOWEST, HIGHEST = 0.35, 8  # Marks stop here, and their numbers tell the rest.

COLUMN = 440
LABELS = 178
SCALE = 170
TOP = 92
ROW = 20

# It has a background of its own, since a page's theme need not be the system's.
STYLE = """
text { font: 12px system-ui, 'DejaVu Sans', sans-serif; fill: #1f2328 }
.title { font-size: 15px; font-weight: 600 }
.note { font-size: 11px; fill: #59636e }
.paper { fill: #ffffff }
.grid { stroke: #d1d9e0 }
.tie { stroke: #59636e }
.gain { fill: #0969da }
.loss { fill: #d4540b }
.first { opacity: 0.55 }
.worst { fill: #ffffff; stroke: #1f2328 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc }
  .note { fill: #9198a1 }
  .paper { fill: #0d1117 }
  .grid { stroke: #3d444d }
  .tie { stroke: #9198a1 }
  .gain { fill: #4493f8 }
  .loss { fill: #f0883e }
  .worst { fill: #0d1117; stroke: #f0f6fc }
}
"""


def text(x: float, y: float, words: str, kind: str = "", anchor: str = "start") -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
    return f'<text {place} class="{kind}">{escape(words, quote=False)}</text>'


def bar(left: float, right: float, y: float, height: float, kind: str) -> str:
    size = f'width="{max(right - left, 1):.1f}" height="{height:.1f}"'
    return f'<rect x="{left:.1f}" y="{y:.1f}" {size} class="{kind}"/>'


def dot(x: float, y: float) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2.5" class="worst"/>'


def column(rows: list[Row], left: int) -> Iterator[str]:
    def place(ratio: float) -> float:
        share = math.log(ratio / LOWEST) / math.log(HIGHEST / LOWEST)
        return left + LABELS + SCALE * min(max(share, 0), 1)

    for tick in TICKS:
        kind = "tie" if tick == 1 else "grid"
        yield f'<path d="M{place(tick):.1f} {TOP - 3}v{ROW * len(rows) + 1}" class="{kind}"/>'
        yield text(place(tick), TOP - 8, str(tick), "note", "middle")
    for number, row in enumerate(rows):
        top = TOP + ROW * number
        indent = 12 if row.label.startswith("…") else 0
        label = f"{row.label.removeprefix('… ')} {row.mark}".rstrip()
        yield text(left + indent, top + 11, label)
        height = (ROW - 6) / max(len(row.figures), 1)
        for i, figure in enumerate(row.figures):
            kind = ("gain" if figure.ratio >= 1 else "loss") + (" first" if i == 0 else "")
            start, end = sorted((place(1), place(figure.ratio)))
            yield bar(start, end, top + i * height, height - 0.5, kind)
            yield dot(place(figure.worst), top + (i + 0.5) * height)
        numbers = " / ".join(ratio_text(figure.ratio) for figure in row.figures)
        yield text(left + LABELS + SCALE + 8, top + 11, numbers or "no peer", "note")


def legend(threads: list[int]) -> Iterator[str]:
    entries = [("gain first", threads_text(threads[0]))]
    entries += [("gain", threads_text(count)) for count in threads[1:]]
    entries.append(("loss", "slower"))
    left = 16
    for kind, words in entries:
        yield bar(left, left + 16, 54, 7, kind)
        yield text(left + 21, 61, words, "note")
        left += 95
    yield dot(left + 8, 57.5)
    yield text(left + 17, 61, "the workload's worst line", "note")


def draw(rows: list[Row], threads: list[int], title: str, subtitle: str) -> str:
    # A variant stays under the row that it varies.
    half = (len(rows) + 1) // 2
    while half < len(rows) and rows[half].label.startswith("…"):
        half += 1
    width = 2 * COLUMN + 16
    height = TOP + ROW * half + 26
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img">',
        f"<title>{escape(title)}</title>",
        f"<style>{STYLE}</style>",
        f'<rect width="{width}" height="{height}" rx="6" class="paper"/>',
        text(16, 24, title, "title"),
        text(16, 42, subtitle, "note"),
        *legend(threads),
        *column(rows[:half], 16),
        *column(rows[half:], 16 + COLUMN),
        text(16, height - 10, footnotes(rows), "note"),
        "</svg>\n",
    ]
    return "\n".join(parts)
