"""Rows: their targets, as targets.csv gives them, and their measured figures."""

import csv
import re
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent
TARGETS = SOURCES / "targets.csv"
SWEEP_PES = (2, 8)


@dataclass(frozen=True)
class Figure:
    value: float
    unit: str
    wrong: int = 0
    note: str = ""

    @property
    def is_rate(self) -> bool:
        return self.unit.endswith("/s")


Figures = dict[str, Figure]  # by ROW/PES


def worse(plain: Figures, relocatable: Figures) -> Figures:
    """The worse figure of two builds, with the other in its note. A row that either lacks has failed."""
    figures: Figures = {}
    for key in filter(relocatable.__contains__, plain):
        a, b = plain[key], relocatable[key]
        kept, other, build = (b, a, "without") if (b.value < a.value) == a.is_rate else (a, b, "with")
        note = "; ".join(filter(None, [kept.note, f"{other.value:.4g} {build} -rdc"]))
        figures[key] = replace(kept, wrong=a.wrong + b.wrong, note=note)
    return figures


@dataclass(frozen=True)
class Target:
    row: str  # in a sweep, a pattern
    pes: int  # 0 for what is measured by building
    ratio: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    against: tuple[str, ...] = ()
    alone: bool = False

    @property
    def key(self) -> str:
        return f"{self.row}/{self.pes}"


def expand(row: str) -> list[str]:
    """Gives a_b and a_c for "a_{b c}"."""
    choice = re.fullmatch(r"(.*?)\{(.*?)\}(.*)", row)
    if not choice:
        return [row]
    return [choice[1] + word + rest for word in choice[2].split() for rest in expand(choice[3])]


def load(suite: str) -> list[Target]:
    lines = [line for line in TARGETS.read_text().splitlines() if not line.startswith("#")]
    return [
        Target(
            row,
            int(pes),
            float(record["ratio"]) if record["ratio"] else None,
            float(record["at_least"]) if record["at_least"] else None,
            float(record["at_most"]) if record["at_most"] else None,
            tuple(key if "/" in key else f"{key}/{pes}" for key in record["against"].split()),
            record["alone"] == "yes",
        )
        for record in csv.DictReader(lines)
        if record["suite"] == suite
        for row in expand(record["row"])
        for pes in record["pes"].split()
    ]


def select(suite: str, patterns: list[str], pes: int | None) -> list[Target]:
    """The rows that match, and the references that they need."""
    known = load(suite)
    chosen = [t for t in known if pes in (None, t.pes) and any(fnmatchcase(t.row, p) for p in patterns)]
    references = {key for t in chosen for key in t.against}
    sweeps = [
        Target("sweep*" if pattern == "sweep" else pattern, count)
        for count in ((pes,) if pes else SWEEP_PES)
        for pattern in patterns
        if suite == "gpu" and pattern.startswith("sweep")
    ]
    return [t for t in known if t in chosen or t.key in references] + sweeps
