"""Sets the figures beside their targets, as text and as CSV, and keeps the peer's for later runs."""

import csv
import json
import re
import time
from dataclasses import asdict, replace
from fnmatch import fnmatchcase
from pathlib import Path

from .builds import Unavailable
from .rows import Figure, Figures, Target

COLUMNS = ["row", "PEs", "unit", "Farside", "peer", "ratio", "target", "verdict", "notes"]
FIGURE_COLUMNS = range(3, 6)


def times_better(ours: Figure, theirs: Figure) -> float | None:
    above, below = (ours.value, theirs.value) if ours.is_rate else (theirs.value, ours.value)
    return above / below if below else None


def number(figure: Figure | None) -> str:
    if figure is None:
        return ""
    return f"{figure.value:.0f}" if figure.value >= 1000 else f"{figure.value:.4g}"


def slowest(keys: tuple[str, ...], figures: Figures) -> str:
    """Or one that is missing."""
    missing = [key for key in keys if key not in figures]
    if missing:
        return missing[0]
    return (min if figures[keys[0]].is_rate else max)(keys, key=lambda key: figures[key].value)


def read_peer(path: Path, hardware: str) -> Figures:
    """The peer's figures in a table that write_csv wrote."""
    figures: Figures = {}
    with path.open(newline="") as file:
        try:
            for record in csv.DictReader(file, restval=""):
                if record["peer"] and not re.search(r"peer: \d+ WRONG", record["notes"]):
                    where = "" if record["hardware"] == hardware else f" on {record['hardware']}"
                    figure = Figure(float(record["peer"]), record["unit"], note=f"peer STORED{where}")
                    figures[f"{record['row']}/{record['PEs'] or 0}"] = figure
        except (KeyError, ValueError) as error:
            raise Unavailable(f"{path} is not a table that --csv wrote: {error!r}") from error
    return figures


class Table:
    def __init__(self, peer_name: str, hardware: str, targets: list[Target], store: Path) -> None:
        self.peer_name = peer_name
        self.hardware = hardware
        self.targets = targets
        self.store = store
        self.lines: list[list[str]] = []
        self.sound = True  # every row ran, and moved the right data

    def stored(self) -> dict[str, tuple[Figure, str, str]]:
        """Each figure with its date and hardware."""
        try:
            entries = json.loads(self.store.read_text())
            return {key: (Figure(**figure), date, where) for key, (figure, date, where) in entries.items()}
        except (OSError, ValueError, TypeError):
            return {}

    def peer_figures(self, fresh: Figures | None) -> Figures:
        stored = self.stored()
        if fresh is None:
            return {
                key: replace(
                    figure, note=f"peer STORED {date}" + ("" if where == self.hardware else f" on {where}")
                )
                for key, (figure, date, where) in stored.items()
            }
        today = time.strftime("%Y-%m-%d")
        stored |= {key: (figure, today, self.hardware) for key, figure in fresh.items()}
        self.store.write_text(
            json.dumps({key: [asdict(figure), *rest] for key, (figure, *rest) in stored.items()})
        )
        return fresh

    def fill(self, measured: dict[str, Figures], earlier: Figures | None = None) -> None:
        """`earlier` replaces the peer's stored figures."""
        ours = measured.get("farside", {})
        theirs = self.peer_figures(measured.get("peer")) if earlier is None else earlier
        keys = list(dict.fromkeys(key for figures in measured.values() for key in figures))
        for pattern in self.targets:
            for key in [key for key in keys if fnmatchcase(key, pattern.key)] or [pattern.key]:
                target = replace(pattern, row=key.partition("/")[0])
                faults = [
                    f"{side}: " + (f"{figures[key].wrong} WRONG values" if key in figures else "FAILED")
                    for side, figures in measured.items()
                    if (side == "farside" or not target.alone) and (key not in figures or figures[key].wrong)
                ]
                self.sound &= not faults
                self.add(target, ours, theirs.get(key), faults)
        self.summarize(ours, theirs)

    def summarize(self, ours: Figures, theirs: Figures) -> None:
        """A suite's own table may add lines that sum up the others."""

    def add(self, target: Target, ours: Figures, peer: Figure | None, faults: list[str]) -> None:
        farside = ours.get(target.key)
        reference = slowest(target.against, ours) if target.against else ""
        baseline = ours.get(reference) if reference else peer
        ratio = times_better(farside, baseline) if farside and baseline else None
        goal, met, relation = "", None, "ratio to"
        if target.ratio is not None:
            goal, met = f">= {target.ratio:g}x", None if ratio is None else ratio >= target.ratio
        elif target.at_least is not None:
            goal, met = f">= {target.at_least:g}", farside.value >= target.at_least if farside else None
        elif target.at_most is not None and reference:
            goal = f"<= +{target.at_most:g}"
            if farside and baseline:
                excess = farside.value - baseline.value
                met, relation = excess <= target.at_most, f"{excess:+.3g} {farside.unit} on"
        elif target.at_most is not None:
            goal, met = f"<= {target.at_most:g}", None if farside is None else farside.value <= target.at_most
        verdict = "" if met is None else "met" if met and farside and not farside.wrong else "MISSED"

        figures = [figure for figure in (farside, peer) if figure]
        notes = faults + [figure.note for figure in figures if figure.note]
        if reference:
            notes.append(f"{relation} {reference}")
        pes, unit = str(target.pes or ""), figures[0].unit if figures else ""
        shown = "" if ratio is None else f"{ratio:.2f}"
        self.lines.append(
            [target.row, pes, unit, number(farside), number(peer), shown, goal, verdict, "; ".join(notes)]
        )

    def print(self) -> None:
        print(f"Hardware: {self.hardware}\nThe ratio says how many times better Farside is.\n")
        lines = [[self.peer_name if name == "peer" else name for name in COLUMNS], *self.lines]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            cells = [
                (str.rjust if i in FIGURE_COLUMNS else str.ljust)(c, widths[i]) for i, c in enumerate(line)
            ]
            print("  ".join(cells).rstrip())
        verdicts = [line[COLUMNS.index("verdict")] for line in self.lines]
        print(f"\n{verdicts.count('met')} met, {verdicts.count('MISSED')} missed")

    def write_csv(self, path: Path) -> None:
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(
                [[*COLUMNS, "hardware"], *([*line, self.hardware] for line in self.lines)]
            )
