# SPDX-License-Identifier: MIT
"""Draws the times of a start as bars, in SVG."""
from html import escape

WIDTH, LABELS, ROOM, LINE, TOP = 760, 200, 440, 28, 44
OWN, OTHER, INK = "#1f6feb", "#8c959f", "#24292f"
# A bar that would flatten the others is cut off at this many times the next longest.
CUT = 1.25


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(title: str, bars: list[tuple[str, float, bool]]) -> str:
    """Each bar is a label, milliseconds, and whether it is sbx's."""
    bars = sorted(bars, key=lambda bar: bar[1])
    longest = min(bars[-1][1], CUT * bars[-2][1])
    height = TOP + LINE * len(bars) + LINE // 2
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
        f' font-family="sans-serif" font-size="14" fill="{INK}">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(12, 24, title),
    ]
    for index, (label, ms, own) in enumerate(bars):
        y, length = TOP + LINE * index, ROOM * min(ms / longest, 1)
        parts += [
            text(LABELS - 8, y + 15, label, "end"),
            f'<rect x="{LABELS}" y="{y}" width="{length:.0f}" height="20"'
            f' fill="{OWN if own else OTHER}"/>',
            text(LABELS + length + 6, y + 15, f"{ms:.3g} ms" + ", cut off" * (ms > longest)),
        ]
    return "\n".join([*parts, "</svg>", ""])
