"""The applications: the Wilson Dslash beside its CPU-driven versions, and it and Jacobi beside NVSHMEM."""

import re
import statistics
from dataclasses import replace

from .builds import Program
from .jobs import REPEATS
from .rows import SOURCES, Figure, Figures, Target
from .suites import Gpu, mpi_flags, run_by

EXAMPLES = SOURCES / ".." / "examples"
# At the default size the example hangs on NVSHMEM under MPS. This one needs only a few blocks.
JACOBI_SIZE = "192"
RIGHT_AND_TIMED = re.compile(r"\(right\)\s+time per iteration: (\S+) us")


class Lattice(Gpu):
    def program(self, side: str) -> Program:
        headers = [SOURCES / "rows.h", *sorted(SOURCES.glob("lattice/*.h")), *sorted(EXAMPLES.glob("dslash/*.h"))]
        # The halo is a header over the public calls, so it builds on the peer too.
        headers += [EXAMPLES / ".." / "include" / name for name in ("farside_halo.h", "farside/halo_setup.h")]
        flags = [*mpi_flags(), "-Xcompiler", "-idirafter,../include"]
        return self.compiled("lattice", side, [SOURCES / "lattice" / "main.cu", *headers], flags)

    def jacobi(self, side: str) -> Program:
        return self.compiled("jacobi", side, [EXAMPLES / "jacobi.cu", EXAMPLES / "jacobi.h"], [])

    def programs(self, side: str, targets: list[Target]) -> list[Program]:
        rows = {t.row == "jacobi" for t in targets}
        return [self.jacobi(side) if is_jacobi else self.program(side) for is_jacobi in sorted(rows)]

    def build_figures(self, side: str) -> Figures:
        return {}

    def time_jacobi(self, side: str, pes: int, limit: int) -> Figures:
        """The example times and checks itself, once a job. The first job warms up."""
        job = self.job(side, pes, limit)
        job = replace(job, command=[*job.command[:-1], str(self.jacobi(side).path)])
        found = [RIGHT_AND_TIMED.search(outcome.output) for outcome in job.repeat([JACOBI_SIZE], 1 + REPEATS)]
        samples = [float(match[1]) for match in found if match]
        if len(samples) < 1 + REPEATS:
            return {}
        return {f"jacobi/{pes}": Figure(statistics.median(samples[1:]), "us")}

    def run_jobs(self, sides: list[str], targets: list[Target], limit: int) -> dict[str, Figures]:
        figures = super().run_jobs(sides, [t for t in targets if t.row != "jacobi"], limit)
        for side in sides:
            for target in run_by(side, targets):
                if target.row == "jacobi" and self.jacobi(side).record():
                    figures[side] |= self.time_jacobi(side, target.pes, limit)
        return figures
