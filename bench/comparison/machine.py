"""Describes the hardware."""

import os
import platform
import re
import subprocess
from pathlib import Path


def output_of(*command: str) -> str:
    """The first line that a command prints, or nothing if it fails."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.partition("\n")[0].strip()


def gpu(field: str) -> str:
    return output_of("nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader")


def cores() -> list[int]:
    return sorted(os.sched_getaffinity(0))


def cpu() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{model[1] if model else platform.machine()}, {len(cores())} cores"
