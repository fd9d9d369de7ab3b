"""Builds the programs that are stale. A program's record holds a hash of what it was made from, and no path
or date, so a work folder can be copied to another machine."""

import hashlib
import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

from . import machine
from .jobs import with_time_limit
from .rows import SOURCES

LIMIT_SECONDS = 500


class Unavailable(Exception):
    """Something that the comparison needs is missing."""


@dataclass(frozen=True)
class Record:
    digest: str
    seconds: float
    machine: str
    spills: dict[str, int]  # bytes, by kernel


@dataclass(frozen=True)
class Program:
    path: Path
    compiler: str
    sources: list[Path]  # the first is compiled, and includes the rest
    flags: list[str]
    library: Path | None  # a prefix with include/ and lib/, unless the compiler knows it

    def digest(self) -> str:
        digest = hashlib.sha256(" ".join(self.flags).encode())
        headers = os.walk(self.library / "include", followlinks=True) if self.library else ()
        for file in self.sources + sorted(
            Path(folder, name) for folder, _, names in headers for name in names
        ):
            digest.update(file.read_bytes())
        return digest.hexdigest()

    def record(self) -> Record | None:
        """None unless the program is built and up to date."""
        try:
            record = Record(**json.loads(self.path.with_suffix(".json").read_text()))
        except (OSError, ValueError, TypeError):
            return None
        return record if self.path.exists() and record.digest == self.digest() else None

    def environment(self) -> dict[str, str]:
        """In place of a run path in the program."""
        folders = [str(self.library / "lib") if self.library else "", os.environ.get("LD_LIBRARY_PATH", "")]
        return {**os.environ, "LD_LIBRARY_PATH": ":".join(filter(None, folders))}

    def make_executable(self) -> None:
        """A copy may have lost its mode."""
        if not os.access(self.path, os.X_OK):
            self.path.chmod(0o755)

    def build(self) -> bool:
        if self.record():
            self.make_executable()
            return True
        print(f"building {self.path.name}", file=sys.stderr)
        self.path.unlink(missing_ok=True)
        digest = self.digest()
        paths = [f"-I{self.library}/include", f"-L{self.library}/lib"] if self.library else []
        command = [self.compiler, str(self.sources[0].relative_to(SOURCES)), "-o", str(self.path), *paths]
        start = time.monotonic()
        done = subprocess.run(
            with_time_limit(command + self.flags, LIMIT_SECONDS),
            cwd=SOURCES,
            env=self.environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            check=False,
        )
        seconds = time.monotonic() - start
        log = self.path.with_suffix(".build.log")
        log.write_text(done.stdout)
        if done.returncode != 0:
            print(
                f"compare: {self.path.name} did not build; see {log}\n{done.stdout[-2000:]}", file=sys.stderr
            )
            return False
        spills = re.findall(r"properties for (bench_probe_\w+)\s+.*?(\d+) bytes spill stores", done.stdout)
        record = Record(digest, seconds, machine.cpu(), {kernel: int(size) for kernel, size in spills})
        self.path.with_suffix(".json").write_text(json.dumps(asdict(record)))
        return True


def build_all(programs: list[Program]) -> bool:
    # With cores to spare, so that one build does not lengthen another's time.
    with ThreadPoolExecutor(max(1, len(machine.cores()) // 2)) as pool:
        return all(list(pool.map(Program.build, programs)))
