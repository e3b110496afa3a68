"""What is compared: the cases, and each contender's configuration in them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum

CORES = 2
WORST_RATIO_TARGET = 0.95


class Program(Enum):
    """A build of the timing loop."""

    REGLOO = "regloo"
    FLOOR = "floor"
    GLOO = "gloo"
    OPENMPI = "openmpi"
    MPICH = "mpich"


@dataclass(frozen=True)
class Contender:
    name: str
    program: Program
    link: str  # "shm" or "tcp"; checked against the bytes that cross the loopback interface.
    environment: Mapping[str, str] = field(default_factory=dict)
    # Some components fall back in silence. Under `verbose`, the output must match `evidence`.
    verbose: Mapping[str, str] = field(default_factory=dict)
    evidence: str = ""
    component: str = ""  # An Open MPI collective component that not every release has.

    @property
    def is_peer(self) -> bool:
        return self.program not in (Program.REGLOO, Program.FLOOR)


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    ranks: int
    mean_ratio_target: float
    contenders: tuple[Contender, ...]


def _mca(**parameters: object) -> dict[str, str]:
    return {f"OMPI_MCA_{name}": str(value) for name, value in parameters.items()}


def _cvars(**variables: object) -> dict[str, str]:
    return {f"MPIR_CVAR_{name}": str(value) for name, value in variables.items()}


def _open_mpi_shared(*, crowded: bool) -> list[Contender]:
    idle = _mca(mpi_yield_when_idle=int(crowded))
    sm = idle | _mca(pml="ob1", btl="self,sm")
    ucx = idle | _mca(pml="ucx", btl="self", pml_ucx_tls="any", pml_ucx_devices="any")
    if crowded:
        ucx |= _mca(pml_ucx_progress_iterations=1)  # Polls between chances to yield.
    ucc = ucx | _mca(coll_ucc_enable=1, coll_ucc_priority=100)
    return [
        Contender("openmpi-sm", Program.OPENMPI, "shm", sm),
        *(
            Contender(
                f"openmpi-coll-{component}",
                Program.OPENMPI,
                "shm",
                sm | _mca(**{f"coll_{component}_priority": 100}),
                verbose=_mca(coll_base_verbose=10),
                evidence=rf"selecting\s+{component}, priority 100, Enabled",
                component=component,
            )
            for component in ("xhc", "sm")
        ),
        Contender("openmpi-ucx", Program.OPENMPI, "shm", ucx),
        Contender(
            "openmpi-ucc",
            Program.OPENMPI,
            "shm",
            ucc,
            verbose={"UCC_COLL_TRACE": "info"},
            evidence=r"coll_init: Allreduce sum",
        ),
    ]


def _mpich_shared(*, crowded: bool) -> list[Contender]:
    # Without the throttle, MPICH spins through whole time slices.
    idle = _cvars(
        CH4_PROGRESS_THROTTLE=1, CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT=1, POSIX_POLL_FREQUENCY=1
    )
    return [
        Contender(
            f"mpich-{netmod}",
            Program.MPICH,
            "shm",
            _cvars(CH4_NETMOD=netmod) | (idle if crowded else {}),
        )
        for netmod in ("ucx", "ofi")
    ]


def _shared_memory(*, crowded: bool) -> tuple[Contender, ...]:
    return (
        Contender("regloo", Program.REGLOO, "shm"),
        Contender("floor", Program.FLOOR, "shm"),
        *_open_mpi_shared(crowded=crowded),
        *_mpich_shared(crowded=crowded),
        Contender("gloo", Program.GLOO, "tcp"),
    )


def _tcp() -> tuple[Contender, ...]:
    tcp = _mca(pml="ob1", btl="self,tcp", mpi_yield_when_idle=0)
    # The default limit makes a 64 KiB message wait for a handshake.
    eager = _mca(btl_tcp_eager_limit=1 << 18, btl_tcp_max_send_size=1 << 18)
    return (
        Contender("regloo", Program.REGLOO, "tcp", {"REGLOO_SHM": "0"}),
        Contender("floor", Program.FLOOR, "tcp"),
        Contender("openmpi-tcp", Program.OPENMPI, "tcp", tcp),
        Contender("openmpi-tcp-eager", Program.OPENMPI, "tcp", tcp | eager),
        Contender("gloo", Program.GLOO, "tcp"),
    )


CASES = (
    Case("shm", "2 ranks, shared memory", 2, 1.5, _shared_memory(crowded=False)),
    Case("tcp", "2 ranks, TCP", 2, 1.3, _tcp()),
    Case("crowded", "4 ranks on 2 cores", 4, 1.3, _shared_memory(crowded=True)),
)
