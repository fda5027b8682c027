# SPDX-License-Identifier: MIT
"""Reads FOLDER/*.figures, prints them with their ratios, and writes them as JSON and a chart."""
import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Iterable, Optional

import chart
from rows import NATIVE, PEERS, WORK, Row, guest_rows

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


def read(paths: Iterable[Path]) -> Figures:
    lines = [line.split() for path in paths for line in path.read_text().splitlines()]
    return {name: float(value) for name, value in lines}


def compare(section: str, row: Row, figures: Figures) -> Result:
    less = figures[row.less] if row.less else 0
    value, ratio = figures[row.name] - less, None
    if row.against:
        ratio = value / (figures[row.against] - (0 if row.against_whole else less))
    return Result(section, row.name, row.label, value, row.unit, row.against, ratio)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}"


def describe(result: Result) -> str:
    line = f"  {result.label:46} {number(result.value):>7} {result.unit:8}"
    ratio = "" if result.ratio is None else f"{number(result.ratio):>7} x {result.against}"
    return f"{line} {ratio}".rstrip()


def draw(figures: Figures) -> str:
    def bars(prefix: str, for_agent: str = "agent") -> list[chart.Bar]:
        own = {"private": "private", "agent": for_agent}
        return [
            chart.Bar(label, figures[f"{prefix}.{own.get(peer, peer)}"], peer in own)
            for peer, label in PEERS.items()
        ]

    panels = [("Starting /bin/true", bars("start", "warm"))]
    panels += [(work, bars(f"jobs.{job}")) for job, work in WORK.items()]
    return chart.draw("Median time as an ordinary user, and × no sandbox. Less is better.", panels)


def main(folder: Path) -> None:
    guests = sorted(folder.glob("bpf-*.figures"))
    native = read(set(folder.glob("*.figures")) - set(guests))
    sections = [(f"{title} (native, landlock)", rows, native) for title, rows in NATIVE]
    for path in guests:
        kernel = path.stem.removeprefix("bpf-")
        sections.append((f"Instructions (guest {kernel}, bpf)", guest_rows(kernel), read([path])))
    results = []
    for title, rows, figures in sections:
        found = [compare(title, row, figures) for row in rows if row.name in figures]
        if found:
            print(title, *map(describe, found), "", sep="\n")
        results += found
    (folder / "figures.json").write_text(json.dumps(list(map(asdict, results)), indent=1) + "\n")
    print(f"The same as JSON is in {folder}/figures.json.")
    if "start.codex" in native and "jobs.install.codex" in native:
        (folder / "performance.svg").write_text(draw(native), encoding="utf-8")
        print(f"The README's chart is {folder}/performance.svg.")


main(Path(sys.argv[1]))
