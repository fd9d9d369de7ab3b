"""How the GPU and the CPU benchmarks are built and started, for Farside and for the peer."""

import os
import shutil
import statistics
import sys
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path

from . import machine
from .builds import Program, Unavailable, build_all
from .jobs import REPEATS, Job, Mps
from .rows import SOURCES, Figure, Figures, Target, worse

LOCAL = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--mca", "oob_tcp_if_include", "lo"]
BY_MEMORY = ["--mca", "btl", "self,vader"]
C_FLAGS = ["-std=c11", "-O2", "-D_GNU_SOURCE"]
TCP = {"UCX_TLS": "tcp,self", "FARSIDE_REMOTE_TRANSPORT": "tcp"}
ALL_FAR = {**TCP, "FARSIDE_DISABLE_P2P": "1"}
RELOCATABLE = "farside-rdc"  # Farside's side again, built with -rdc=true as NVSHMEM's programs are


def find_program(name: str, *folders: str) -> str:
    path = shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), *folders]))
    if not path:
        raise Unavailable(f"{name} is not on the PATH.")
    return path


def find_nvcc() -> str:
    return find_program("nvcc", os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/bin")


def mpi_flags() -> list[str]:
    mpi = machine.output_of("pkg-config", "--cflags-only-I", "--libs-only-L", "--libs-only-l", "ompi-c")
    if not mpi:
        raise Unavailable("pkg-config does not know Open MPI. Install libopenmpi-dev.")
    return ["-DOMPI_SKIP_MPICXX", *mpi.split()]


class Suite(ABC):
    """A side is "farside" or "peer". The GPU suites add RELOCATABLE."""

    peer_name = ""  # if it has one
    once_a_job = ""  # the row of which a job gives one sample

    def __init__(self, farside: Path, work: Path) -> None:
        self.farside = farside
        self.work = work

    @abstractmethod
    def program(self, side: str) -> Program: ...

    @abstractmethod
    def job(self, side: str, pes: int, limit: int) -> Job: ...

    def hardware(self) -> str:
        return machine.cpu()

    def programs(self, side: str, targets: list[Target]) -> list[Program]:
        return [self.program(side)] if targets else []

    def build(self, sides: list[str], targets: list[Target]) -> bool:
        return build_all(
            [program for side in sides for program in self.programs(side, run_by(side, targets))]
        )

    def measure(self, sides: list[str], targets: list[Target], limit: int) -> dict[str, Figures]:
        return self.run_jobs(sides, targets, limit)

    def run_jobs(self, sides: list[str], targets: list[Target], limit: int) -> dict[str, Figures]:
        figures: dict[str, Figures] = {side: {} for side in sides}
        for side in sides:
            self.program(side).path.with_suffix(".log").unlink(missing_ok=True)
        for pes in sorted({t.pes for t in targets if t.pes}):
            for side in sides:
                rows = [t.row for t in run_by(side, targets) if t.pes == pes]
                if not rows or not self.program(side).record():
                    continue
                print(f"running {self.program(side).path.name} on {pes} PEs", file=sys.stderr)
                job = self.job(side, pes, limit)
                together = [row for row in rows if row != self.once_a_job]
                if together:
                    figures[side] |= job.run_rows(together)
                if self.once_a_job in rows:
                    whole = self.once_a_job == "launch_to_exit"
                    figures[side] |= job.repeat_row(
                        self.once_a_job, warm=bool(together), time_whole_job=whole
                    )
        return figures


def run_by(side: str, targets: list[Target]) -> list[Target]:
    return [t for t in targets if side != "peer" or not t.alone]


def with_relocatable(sides: list[str]) -> list[str]:
    return [*sides, RELOCATABLE] if "farside" in sides else sides


class Cpu(Suite):
    peer_name = "Open MPI"
    once_a_job = "launch_to_exit"
    peer_options: tuple[str, ...] = tuple(BY_MEMORY)

    def program(self, side: str) -> Program:
        path, sources = self.work / f"cpu-{side}", [SOURCES / "cpu.c", SOURCES / "rows.h"]
        if side == "farside":
            return Program(path, "cc", sources, [*C_FLAGS, "-lfarside"], self.farside)
        # The oshcc on the PATH may be Farside's.
        return Program(path, str(Path(find_program("oshrun")).with_name("oshcc")), sources, C_FLAGS, None)

    def job(self, side: str, pes: int, limit: int) -> Job:
        program = self.program(side)
        if side == "farside":
            launcher = [str(self.farside / "bin" / "farside-run"), "--no-mps"]
        else:
            launcher = ["oshrun", *LOCAL, *self.peer_options, "--mca", "memory", "^patcher"]
        crowded = ["taskset", "-c", ",".join(map(str, machine.cores()[:2]))] if pes > 2 else []
        command = [*crowded, *launcher, "-n", str(pes), str(program.path)]
        environment = {**program.environment(), "UCX_NET_DEVICES": "lo"}
        return Job(command, environment, program.path.with_suffix(".log"), limit, lambda: None)


class Tcp(Cpu):
    """The CPU benchmark with both libraries held to TCP on loopback."""

    # The peer's collectives are MPI's, which do not go through UCX.
    peer_options = ("--mca", "pml", "ob1", "--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo")

    def job(self, side: str, pes: int, limit: int) -> Job:
        job = super().job(side, pes, limit)
        return replace(job, environment=job.environment | ALL_FAR)


class Gpu(Suite):
    peer_name = "NVSHMEM"
    once_a_job = "init"

    def __init__(self, farside: Path, work: Path, architecture: str | None) -> None:
        super().__init__(farside, work)
        self.architecture = architecture or machine.gpu("compute_cap").replace(".", "") or "90"
        self.nvshmem = os.environ.get("NVSHMEM_HOME") or machine.output_of(
            sys.executable, "-c", "import nvidia.nvshmem as m; print(list(m.__path__)[0])"
        )
        self.mps = Mps()

    def hardware(self) -> str:
        name, driver = machine.gpu("name"), machine.gpu("driver_version")
        return (f"{name} under MPS, driver {driver}; " if name else "no GPU; ") + machine.cpu()

    def compiled(self, name: str, side: str, sources: list[Path], flags: list[str]) -> Program:
        nvcc = find_nvcc()
        path = self.work / f"{name}-{side}"
        flags = ["-std=c++17", "-O3", f"-arch=sm_{self.architecture}", *flags]
        if side != "farside":
            flags.append("-rdc=true")
        if side != "peer":
            return Program(path, nvcc, sources, [*flags, "-lnvshmem"], self.farside)
        if not self.nvshmem:
            raise Unavailable("NVSHMEM is not installed. Set NVSHMEM_HOME, or give --only farside.")
        flags += ["-l:libnvshmem_host.so.3", "-lnvshmem_device", "-lcuda"]
        return Program(path, nvcc, sources, flags, Path(self.nvshmem).resolve())

    def program(self, side: str) -> Program:
        sources = [SOURCES / "gpu" / "main.cu", SOURCES / "rows.h", *sorted(SOURCES.glob("gpu/*.cuh"))]
        return self.compiled("gpu", side, sources, ["-Xptxas", "-v"])

    def twenty_kernels(self, side: str) -> Program:
        return self.compiled("twenty", side, [SOURCES / "gpu" / "twenty_kernels.cu"], [])

    def four_calls(self, side: str) -> Program:
        return self.compiled("debug", side, [SOURCES / "gpu" / "four_calls.cu"], ["-G", "-c"])

    def programs(self, side: str, targets: list[Target]) -> list[Program]:
        makers = {
            "build_time": self.twenty_kernels,
            "build_size": self.twenty_kernels,
            "build_debug": self.four_calls,
        }
        return [make(side) for make in dict.fromkeys(makers.get(t.row, self.program) for t in targets)]

    def build(self, sides: list[str], targets: list[Target]) -> bool:
        return super().build(with_relocatable(sides), targets)

    def job(self, side: str, pes: int, limit: int) -> Job:
        program = self.program(side)
        environment = {**program.environment(), **self.mps.variables, "UCX_NET_DEVICES": "lo"}
        environment["CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"] = str(100 // pes)
        if self.mps.variables:  # the daemon has applied it, and numbers its GPUs afresh
            environment.pop("CUDA_VISIBLE_DEVICES", None)
        if side == "peer":
            environment |= {"NVSHMEM_BOOTSTRAP": "MPI", "NVSHMEM_REMOTE_TRANSPORT": "none"}
        command = ["mpirun", *LOCAL, *BY_MEMORY, "--mca", "pml", "ob1", "-n", str(pes), str(program.path)]
        return Job(command, environment, program.path.with_suffix(".log"), limit, self.mps.restart)

    def build_figures(self, side: str) -> Figures:
        figures: Figures = {}
        twenty = self.twenty_kernels(side)
        for key, program in ("build_time/0", twenty), ("build_debug/0", self.four_calls(side)):
            if record := program.record():
                elsewhere = f"{program.path.name} was built on {record.machine}"
                figures[key] = Figure(record.seconds, "s", note=elsewhere * (record.machine != machine.cpu()))
        if twenty.record():
            figures["build_size/0"] = Figure(twenty.path.stat().st_size / 1e6, "MB")
        if side != "peer" and (record := self.program(side).record()):
            for kernel, size in record.spills.items():
                figures[kernel.replace("bench_probe", "spills") + "/0"] = Figure(size, "B")
        return figures

    def run_under_mps(self, sides: list[str], targets: list[Target], limit: int) -> dict[str, Figures]:
        try:
            if any(t.pes for t in targets):
                if not machine.gpu("name"):
                    raise Unavailable("there is no GPU. Give --build-only, or compare 'cpu'.")
                if not self.mps.start():
                    raise Unavailable(
                        "nvidia-cuda-mps-control did not start, and PEs that share a GPU need it."
                    )
            return self.run_jobs(sides, targets, limit)
        finally:
            self.mps.stop()

    def measure(self, sides: list[str], targets: list[Target], limit: int) -> dict[str, Figures]:
        figures = self.run_under_mps(with_relocatable(sides), targets, limit)
        figures = {side: figures[side] | self.build_figures(side) for side in figures}
        if "farside" in figures:
            figures["farside"] = worse(figures["farside"], figures.pop(RELOCATABLE))
        return figures


class Network(Gpu):
    """Two PEs on one GPU that reach each other only by the network."""

    peer_name = ""

    def program(self, side: str) -> Program:
        sources = [SOURCES / "gpu" / "network.cu", SOURCES / "rows.h", *sorted(SOURCES.glob("gpu/*.cuh"))]
        return self.compiled("network", side, sources, ["-lfarside"])

    def job(self, side: str, pes: int, limit: int) -> Job:
        job = super().job(side, pes, limit)
        return replace(job, environment=job.environment | ALL_FAR)

    def build_figures(self, side: str) -> Figures:
        return {}


class Scale(Suite):
    """Jobs of several sizes, in simulated nodes of 2 PEs."""

    SMALLEST = 4
    LAUNCHED = "_with_pmix"  # ends the name of a row whose jobs farside-run starts
    TIMES = ("init_wall", "init_cpu")

    def program(self, side: str) -> Program:
        sources = [SOURCES / "scale.c", SOURCES / "rows.h", SOURCES.parent / "host/api/describe.h"]
        return Program(self.work / f"scale-{side}", "cc", sources, [*C_FLAGS, "-lfarside"], self.farside)

    def job(self, side: str, pes: int, limit: int, launched: bool = False) -> Job:
        program = self.program(side)
        launcher = [str(self.farside / "bin" / "farside-run"), "--no-mps", "-n", str(pes)]
        command = [*launcher, str(program.path)] if launched else [str(program.path), "--fork", str(pes)]
        environment = program.environment() | TCP | {"UCX_NET_DEVICES": "lo", "FARSIDE_PES_PER_NODE": "2"}
        environment["FARSIDE_BOOTSTRAP_UID_SOCK_IFNAME"] = "lo"
        environment["GLIBC_TUNABLES"] = "glibc.malloc.tcache_count=0"  # or freed blocks count as in use
        return Job(command, environment, program.path.with_suffix(".log"), limit, lambda: None)

    def slope(self, target: Target, limit: int) -> Figures:
        """The growth of heap_silent from the smallest job."""
        heaps: list[Figure] = []
        for pes in (self.SMALLEST, target.pes):
            job = self.job("farside", pes, limit, launched=target.row.endswith(self.LAUNCHED))
            heaps += job.run_rows(["heap_silent"]).values()
        if len(heaps) < 2:
            return {}
        growth = (heaps[1].value - heaps[0].value) / (target.pes - self.SMALLEST)
        return {target.key: Figure(growth, "B", note=f"growth from {self.SMALLEST} PEs")}

    def start_up(self, pes: int, launched: bool, limit: int) -> Figures:
        """A job gives one sample of each time."""
        outcomes = self.job("farside", pes, limit, launched).repeat(list(self.TIMES), REPEATS)
        if not outcomes:
            return {}
        return {
            f"{row}{self.LAUNCHED * launched}/{pes}": Figure(
                statistics.median(outcome.figures[f"{row}/{pes}"].value for outcome in outcomes), "ms"
            )
            for row in self.TIMES
        }

    def measure(self, sides: list[str], targets: list[Target], limit: int) -> dict[str, Figures]:
        slopes = [t for t in targets if t.row.startswith("heap_a_peer")]
        times = [t for t in targets if t.row.startswith(self.TIMES)]
        figures = self.run_jobs(sides, [t for t in targets if t not in slopes + times], limit)
        if self.program("farside").record():
            for target in slopes:
                figures["farside"] |= self.slope(target, limit)
            for pes, launched in sorted({(t.pes, t.row.endswith(self.LAUNCHED)) for t in times}):
                figures["farside"] |= self.start_up(pes, launched, limit)
        return figures
