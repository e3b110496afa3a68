"""Runs one race: on two cores, on loopback alone, and within a time limit."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from . import ComparisonError
from .cases import CORES, Case, Peer
from .programs import Programs
from .report import Timing, parse_timings

TIME_LIMIT_SECONDS = 300
SETTING_PREFIXES = (
    "REGLOO_",
    "GLOO_",
    "OMPI_",
    "PMIX_",
    "PRTE_",
    "UCX_",
    "UCC_",
    "HYDRA_",
    "FI_",
    "I_MPI_",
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
    "REGLOO_IFNAME": "lo",
}
NAMESPACE_SCRIPT = 'PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && exec "$@"'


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
    def __init__(self, programs: Programs, rounds: int, turn_ms: int, *, bind: bool) -> None:
        self._programs = programs
        self._pace = [str(rounds), str(turn_ms)]
        self._bind = bind
        self._namespace = _namespace_prefix()
        self.isolated = bool(self._namespace)
        self.cores = choose_cores()
        os.sched_setaffinity(0, self.cores)

    def race(self, case: Case, peer: Peer, sizes: Sequence[int]) -> list[Timing]:
        """A timing for each size. Raises if a result is wrong, or a link is not the claimed one."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(SETTING_PREFIXES)}
        ours = {"REGLOO_SHM": str(int(case.link == "shm"))}
        # `regloo run` supplies a store, and one signal to it ends all of a launcher's processes.
        supervisor = [str(self._programs.launcher), "run", "-n", "1", "--no-labels", "--"]
        bind = self._bind and case.ranks <= CORES
        command = [*self._programs.command(case, peer.program, bind=bind), *self._pace]
        with subprocess.Popen(
            [*supervisor, *self._namespace, *command, *map(case.cell, sizes)],
            env={**inherited, **LOOPBACK_SETTINGS, **ours, **peer.environment},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as process:
            try:
                output = process.communicate(timeout=TIME_LIMIT_SECONDS)[0]
            except subprocess.TimeoutExpired:
                output = f"It took over {TIME_LIMIT_SECONDS} s."
            finally:
                process.terminate()
        timings = parse_timings(output, peer.name)
        if len(timings) != len(sizes):
            raise ComparisonError(f"{case.name} against {peer.name} failed:\n{output[-2000:]}")
        # Outside a namespace, others use the loopback interface too.
        for timing in timings if self.isolated and case.option != "local" else []:
            timing.check_links(case.link, peer.link)
        return timings
