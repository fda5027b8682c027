# SPDX-License-Identifier: MIT
"""Draws times as bars, in SVG: a panel for each job, two in a row."""
from dataclasses import dataclass
from html import escape

PANEL, LABELS, ROOM, LINE, TOP, HEADING = 440, 150, 170, 22, 34, 36
OWN, OTHER, INK = "#1f6feb", "#8c959f", "#24292f"
# A bar that would flatten the others is broken off at this many times the next longest.
CUT = 1.5


@dataclass
class Bar:
    label: str
    ms: float
    own: bool


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(words)}</text>'


def duration(ms: float) -> str:
    value, unit = (ms, "ms") if ms < 999.5 else (ms / 1000, "s")
    return f"{value:#.3g}".rstrip(".") + f" {unit}"


def times(ratio: float) -> str:
    return f"{ratio:.2f}×" if ratio < 10 else f"{ratio:.0f}×"


def draw_panel(left: int, top: int, title: str, bars: list[Bar]) -> list[str]:
    base, x = bars[0].ms, left + LABELS
    bars = sorted(bars, key=lambda bar: bar.ms)
    longest = min(bars[-1].ms, CUT * bars[-2].ms)
    parts = [text(left + 12, top + HEADING - 10, title, ' font-weight="bold"')]
    for index, bar in enumerate(bars):
        y, length = top + HEADING + LINE * index, max(ROOM * min(bar.ms / longest, 1), 1)
        parts += [
            text(x - 8, y + 13, bar.label, ' text-anchor="end"'),
            f'<rect x="{x}" y="{y}" width="{length:.1f}" height="16"'
            f' fill="{OWN if bar.own else OTHER}"/>',
            text(x + length + 6, y + 13, f"{duration(bar.ms)}, {times(bar.ms / base)}"),
        ]
        if bar.ms > longest:
            parts.append(f'<path d="M{x + ROOM - 20} {y}h5l-6 16h-5z" fill="white"/>')
    return parts


def draw(title: str, panels: list[tuple[str, list[Bar]]]) -> str:
    """Each panel has its own scale, and its first bar is what the ratios refer to."""
    each = HEADING + LINE * max(len(bars) for _, bars in panels)
    width, height = 2 * PANEL, TOP + each * ((len(panels) + 1) // 2) + LINE // 2
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" fill="{INK}">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        text(12, 24, title),
    ]
    for index, (heading, bars) in enumerate(panels):
        parts += draw_panel(PANEL * (index % 2), TOP + each * (index // 2), heading, bars)
    return "\n".join([*parts, "</svg>", ""])
