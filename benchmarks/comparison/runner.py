"""Runs one contender once: on two cores, on loopback alone, and within a time limit."""

import os
import re
import select
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from . import ComparisonError
from .cases import CORES, Case, Contender
from .programs import Programs

PROBE_BYTES = 1 << 20
START_SECONDS = 30

SETTING_PREFIXES = (
    "REGLOO_",
    "GLOO_",
    "OMPI_",
    "PMIX_",
    "PRTE_",
    "UCX_",
    "UCC_",
    "MPIR_",
    "MPICH_",
    "HYDRA_",
    "FI_",
    "I_MPI_",
    "CCL_",
)
LOOPBACK_SETTINGS = {
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "PMIX_MCA_ptl_base_if_include": "lo",
    "PRTE_MCA_prte_if_include": "lo",
    "UCX_TLS": "self,sm",
    "UCX_NET_DEVICES": "lo",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "lo",
    "I_MPI_HYDRA_IFACE": "lo",
    "CCL_KVS_IFACE": "lo",
    "REGLOO_IFNAME": "lo",
}
# Runs its arguments in a fresh network namespace, and then prints loopback's counters.
NAMESPACE_SCRIPT = 'PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && "$@" && grep lo: /proc/net/dev'


@dataclass(frozen=True)
class Timing:
    """Of one call."""

    microseconds: float
    loopback_bytes: int
    distances: tuple[float, float]  # Nanoseconds from core to core, before the calls and after.
    algorithm: str


@dataclass(frozen=True)
class Run:
    output: str
    status: int
    timed_out: bool

    @property
    def times(self) -> dict[str, Timing]:
        """The cells that were finished and verified."""
        pattern = r"^time (\S+) ([\d.]+) (\d+) ([\d.]+) ([\d.]+) (\w*)$"
        rows = re.findall(pattern, self.output, re.MULTILINE)
        return {
            cell: Timing(float(us), int(crossed), (float(before), float(after)), name)
            for cell, us, crossed, before, after, name in rows
        }

    @property
    def started(self) -> bool:
        return "started" in self.output.splitlines()

    @property
    def loopback_bytes(self) -> int | None:
        match = re.search(r"^\s*lo:\s*(\d+)", self.output, re.MULTILINE)
        return int(match[1]) if match else None

    @property
    def failure(self) -> str:
        if self.timed_out or self.status == 0:
            return ""
        said = re.sub(r"^(time .*|started)\n", "", self.output, flags=re.MULTILINE)
        cause = re.search(r"wrong result.*", said)
        summary = f"gave a {cause[0]}" if cause else f"exited with status {self.status}"
        return f"{summary}\n{said[-2000:]}"


def choose_cores() -> list[int]:
    """Allowed processors that are not two threads of one core."""
    cores: dict[str, int] = {}
    for processor in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{processor}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text() if siblings.exists() else str(processor), processor)
    if len(cores) < CORES:
        raise ComparisonError(f"{CORES} cores are needed, and this process may use {len(cores)}")
    return list(cores.values())[:CORES]


def _namespace_prefix() -> list[str]:
    for flags in (["--net"], ["--net", "--map-root-user"]):
        prefix = ["unshare", *flags, "sh", "-c", NAMESPACE_SCRIPT, "sh"]
        if (
            subprocess.run(["env", *prefix, "true"], capture_output=True, check=False).returncode
            == 0
        ):
            return prefix
    return []


@dataclass(frozen=True)
class Pace:
    cell_milliseconds: int  # What a cell's batches should take in all.
    cell_limit: float  # Seconds for one cell.
    time_limit: float  # Seconds for one launch.


def _read(stream: IO[bytes], pace: Pace) -> tuple[bytes, bool]:
    """What the program printed, and whether it ran out of time before it closed the stream."""
    output, end = b"", time.monotonic() + pace.time_limit
    while True:
        patience = pace.cell_limit if b"started\n" in output else START_SECONDS
        left = min(patience, end - time.monotonic())
        if left <= 0 or not select.select([stream], [], [], left)[0]:
            return output, True
        if not (piece := os.read(stream.fileno(), 1 << 16)):
            return output, False
        output += piece


class Runner:
    def __init__(self, programs: Programs, pace: Pace) -> None:
        self._programs = programs
        self._pace = pace
        self._namespace = _namespace_prefix()
        self.isolated = bool(self._namespace)
        self.cores = choose_cores()
        os.sched_setaffinity(0, self.cores)

    def sweep(self, case: Case, contender: Contender, cells: Sequence[str]) -> Run:
        return self._run(case, contender, [str(self._pace.cell_milliseconds), *cells], {})

    def check(self, case: Case, contender: Contender) -> str:
        """Says how the contender differs from what it claims to be, if it does."""
        run = self._run(case, contender, ["0", f"allreduce:{PROBE_BYTES}"], contender.verbose)
        if run.timed_out:
            return f"did not finish an allreduce of {PROBE_BYTES} bytes in time"
        if run.failure:
            return run.failure
        if not re.search(contender.evidence, run.output):
            return f"did not use its component: the output lacks '{contender.evidence}'"
        if run.loopback_bytes is not None:
            # Launchers talk over loopback too, some 200 KB a rank.
            used = "tcp" if run.loopback_bytes > case.ranks * PROBE_BYTES else "shm"
            if used != contender.link:
                return f"did not use {contender.link}: {run.loopback_bytes} bytes crossed loopback"
        return ""

    def _run(
        self, case: Case, contender: Contender, arguments: Sequence[str], extra: Mapping[str, str]
    ) -> Run:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(SETTING_PREFIXES)}
        # Under `regloo run`, one signal ends all of a launcher's processes, wherever they went.
        supervisor = [str(self._programs.launcher), "run", "-n", "1", "--no-labels", "--"]
        command = [*self._programs.command(case, contender), *arguments]
        with subprocess.Popen(
            [*supervisor, *self._namespace, *command],
            env={**inherited, **LOOPBACK_SETTINGS, **contender.environment, **extra},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process:
            assert process.stdout is not None
            try:
                output, timed_out = _read(process.stdout, self._pace)
                if timed_out:
                    process.terminate()
                process.communicate()
            finally:
                process.terminate()
        return Run(output.decode(errors="replace"), process.returncode, timed_out)
