# SPDX-License-Identifier: MIT
"""Reads FOLDER/*.figures, prints them with their ratios, and writes figures.json and starts.svg."""
import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Iterable, Optional

import chart
from rows import NATIVE, STARTS, Row, guest_rows

Figures = dict[str, float]


@dataclass
class Result:
    section: str
    name: str
    label: str
    value: float
    unit: str
    against: Optional[str]
    ratio: Optional[float]
    target: Optional[float]
    at_least: bool
    met: Optional[bool]


def read(paths: Iterable[Path]) -> Figures:
    lines = [line.split() for path in paths for line in path.read_text().splitlines()]
    return {name: float(value) for name, value in lines}


def judge(section: str, row: Row, figures: Figures) -> Result:
    less = figures[row.less] if row.less else 0
    value, ratio, met = figures[row.name] - less, None, None
    if row.against:
        ratio = value / (figures[row.against] - (0 if row.against_whole else less))
    if row.target:
        reached = value if ratio is None else ratio
        met = reached >= row.target if row.at_least else reached <= row.target
    details = row.unit, row.against, ratio, row.target, row.at_least, met
    return Result(section, row.name, row.label, value, *details)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"


def describe(result: Result) -> str:
    line = f"  {result.label:46} {number(result.value):>7} {result.unit:8}"
    ratio = "" if result.ratio is None else f"{number(result.ratio):>7} x {result.against}"
    if result.target:
        bound = "at least" if result.at_least else "at most"
        ratio = f"{ratio:32} {'met' if result.met else 'MISSED'}: {bound} {result.target:g}"
    return f"{line} {ratio}".rstrip()


def draw_starts(figures: Figures) -> str:
    bars = [
        (row.label, figures[row.name], row.target is not None)
        for row in STARTS
        if row.unit == "ms" and not row.name.endswith(".p99")
    ]
    return chart.draw("Median wall-clock time of a whole run of /bin/true", bars)


def main(folder: Path) -> None:
    guests = sorted(folder.glob("bpf-*.figures"))
    native = read(set(folder.glob("*.figures")) - set(guests))
    sections = [(f"{title} (native, landlock)", rows, native) for title, rows in NATIVE]
    for path in guests:
        kernel = path.stem.removeprefix("bpf-")
        sections.append((f"Instructions (guest {kernel}, bpf)", guest_rows(kernel), read([path])))
    results = []
    for title, rows, figures in sections:
        found = [judge(title, row, figures) for row in rows if row.name in figures]
        if found:
            print(title, *map(describe, found), "", sep="\n")
        results += found
    (folder / "figures.json").write_text(json.dumps(list(map(asdict, results)), indent=1) + "\n")
    if "start.srt" in native:
        (folder / "starts.svg").write_text(draw_starts(native))
    print(f"The same as JSON, and a chart of the starts, are in {folder}.")


main(Path(sys.argv[1]))
