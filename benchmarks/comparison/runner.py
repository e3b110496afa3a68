"""Runs one contender once: on two cores, on loopback alone, and within a time limit."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import ComparisonError
from .cases import CORES, Case, Contender
from .programs import Programs

PROBE_BYTES = 1 << 20

SETTING_PREFIXES = ("REGLOO_", "GLOO_", "OMPI_", "PMIX_", "PRTE_", "UCX_", "UCC_", "MPIR_", "FI_")
LOOPBACK_SETTINGS = {
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "PMIX_MCA_ptl_base_if_include": "lo",
    "PRTE_MCA_prte_if_include": "lo",
    "UCX_TLS": "self,sm",
    "UCX_NET_DEVICES": "lo",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "lo",
}
# Runs its arguments in a fresh network namespace, and then prints loopback's counters.
NAMESPACE_SCRIPT = 'PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && "$@" && grep lo: /proc/net/dev'


@dataclass(frozen=True)
class Run:
    output: str
    status: int
    timed_out: bool

    @property
    def times(self) -> dict[int, float]:
        """Microseconds by size, for the sizes that were finished and verified."""
        rows = re.findall(r"^time (\d+) ([\d.]+)$", self.output, re.MULTILINE)
        return {int(size): float(time) for size, time in rows}

    @property
    def loopback_bytes(self) -> int | None:
        match = re.search(r"^\s*lo:\s*(\d+)", self.output, re.MULTILINE)
        return int(match[1]) if match else None

    @property
    def failure(self) -> str:
        if self.timed_out or self.status == 0:
            return ""
        return f"exited with status {self.status}:\n{self.output[-2000:]}"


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


class Runner:
    def __init__(self, programs: Programs, time_limit: float) -> None:
        self._programs = programs
        self.time_limit = time_limit
        self._namespace = _namespace_prefix()
        self.isolated = bool(self._namespace)
        self.cores = choose_cores()
        os.sched_setaffinity(0, self.cores)

    def sweep(self, case: Case, contender: Contender, sizes: Sequence[int]) -> Run:
        return self._run(case, contender, sizes, {})

    def check(self, case: Case, contender: Contender) -> str:
        """Says how the contender differs from what it claims to be, if it does."""
        run = self._run(case, contender, [PROBE_BYTES], contender.verbose)
        if run.timed_out:
            return f"did not finish {PROBE_BYTES} bytes in {self.time_limit:g} s"
        if run.failure:
            return run.failure
        if not re.search(contender.evidence, run.output):
            return f"did not use its component: the output lacks '{contender.evidence}'"
        if run.loopback_bytes is not None:
            used = "tcp" if run.loopback_bytes > PROBE_BYTES else "shm"
            if used != contender.link:
                return f"did not use {contender.link}: {run.loopback_bytes} bytes crossed loopback"
        return ""

    def _run(
        self, case: Case, contender: Contender, sizes: Sequence[int], extra: Mapping[str, str]
    ) -> Run:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(SETTING_PREFIXES)}
        # Under `regloo run`, one signal ends all of a launcher's processes, wherever they went.
        supervisor = [str(self._programs.launcher), "run", "-n", "1", "--no-labels", "--"]
        command = [*self._programs.command(case, contender), *map(str, sizes)]
        with subprocess.Popen(
            [*supervisor, *self._namespace, *command],
            env={**inherited, **LOOPBACK_SETTINGS, **contender.environment, **extra},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as process:
            try:
                output, timed_out = process.communicate(timeout=self.time_limit)[0], False
            except subprocess.TimeoutExpired:
                process.terminate()
                output, timed_out = process.communicate()[0], True
            finally:
                process.terminate()
        return Run(output, process.returncode, timed_out)
