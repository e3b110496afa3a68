"""What is compared: the cases, and each contender's configuration in them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

CORES = 2
COLLECTIVES = (
    "allreduce",
    "reduce_scatter",
    "allgather",
    "broadcast",
    "alltoall",
    "barrier",
    "pingpong",
)
ALLREDUCE = COLLECTIVES[:1]
HALF_TYPES = ("bfloat16", "float16")
HALF_TYPES_FROM = 1 << 20


class Program(Enum):
    """A build of the timing loop."""

    REGLOO = "regloo"
    GLOO_API = "regloo-gloo-api"  # Gloo's program, compiled against regloo.
    FLOOR = "floor"
    GLOO = "gloo"
    OPENMPI = "openmpi"
    MPICH = "mpich"
    INTELMPI = "intelmpi"
    ONECCL = "oneccl"

    @property
    def is_peer(self) -> bool:
        return self not in (Program.REGLOO, Program.GLOO_API, Program.FLOOR)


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
    collectives: Sequence[str] = COLLECTIVES
    variant: str = ""  # Of regloo: a 16-bit type or a forced algorithm, timed in the same launch.

    @property
    def is_peer(self) -> bool:
        return self.program.is_peer

    @property
    def is_forced(self) -> bool:
        return self.variant not in ("", *HALF_TYPES)

    def enters(self, collective: str, size: int) -> bool:
        too_small = self.variant in HALF_TYPES and size < HALF_TYPES_FROM
        return collective in self.collectives and not too_small


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    ranks: int
    contenders: tuple[Contender, ...]
    collectives: Sequence[str] = COLLECTIVES

    def with_variants(self, algorithms: Mapping[str, Sequence[str]]) -> list[Contender]:
        """The contenders and regloo's variants. `algorithms` has the collectives of each."""
        ours, *others = self.contenders
        variants = {**dict.fromkeys(HALF_TYPES, ALLREDUCE), **algorithms}
        return [
            ours,
            *(
                replace(ours, name=f"{ours.name}:{variant}", variant=variant, collectives=entered)
                for variant, entered in variants.items()
            ),
            *others,
        ]


def _mca(**parameters: object) -> dict[str, str]:
    return {f"OMPI_MCA_{name}": str(value) for name, value in parameters.items()}


def _cvars(**variables: object) -> dict[str, str]:
    return {f"MPIR_CVAR_{name}": str(value) for name, value in variables.items()}


def _ours(link: str, *, floor: bool = True) -> list[Contender]:
    settings = {"REGLOO_SHM": "0"} if link == "tcp" else {}
    return [
        Contender("regloo", Program.REGLOO, link, settings),
        Contender("regloo-gloo-api", Program.GLOO_API, link, settings, collectives=ALLREDUCE),
        *([Contender("floor", Program.FLOOR, link, collectives=ALLREDUCE)] if floor else []),
    ]


def _open_mpi_ucx(link: str, *, oversubscribed: bool) -> list[Contender]:
    ucx = _mca(pml="ucx", btl="self", pml_ucx_tls="any", pml_ucx_devices="any")
    ucx |= _mca(mpi_yield_when_idle=int(oversubscribed))
    if oversubscribed:
        ucx |= _mca(pml_ucx_progress_iterations=1)  # Polls between chances to yield.
    if link == "tcp":
        ucx |= {"UCX_TLS": "self,tcp"}
    return [
        Contender("openmpi-ucx", Program.OPENMPI, link, ucx),
        Contender(
            "openmpi-ucc",
            Program.OPENMPI,
            link,
            ucx | _mca(coll_ucc_enable=1, coll_ucc_priority=100),
            verbose={"UCC_COLL_TRACE": "info"},
            evidence=r"coll_init: Allreduce sum",
            collectives=[name for name in COLLECTIVES if name != "pingpong"],
        ),
    ]


def _open_mpi_shared(*, oversubscribed: bool) -> list[Contender]:
    sm = _mca(pml="ob1", btl="self,sm", mpi_yield_when_idle=int(oversubscribed))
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
                collectives=("allreduce", "broadcast", "barrier"),  # The rest are openmpi-sm's.
            )
            for component in ("xhc", "sm")
        ),
    ]


def _open_mpi_tcp(*, oversubscribed: bool) -> list[Contender]:
    tcp = _mca(pml="ob1", btl="self,tcp", mpi_yield_when_idle=int(oversubscribed))
    # The default limit makes a 64 KiB message wait for a handshake.
    eager = _mca(btl_tcp_eager_limit=1 << 18, btl_tcp_max_send_size=1 << 18)
    return [
        Contender("openmpi-tcp", Program.OPENMPI, "tcp", tcp),
        Contender("openmpi-tcp-eager", Program.OPENMPI, "tcp", tcp | eager),
    ]


def _mpich(link: str, *, oversubscribed: bool) -> list[Contender]:
    # Without the throttle, MPICH spins through whole time slices.
    idle = _cvars(
        CH4_PROGRESS_THROTTLE=1, CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT=1, POSIX_POLL_FREQUENCY=1
    )
    settings = (idle if oversubscribed else {}) | (_cvars(NOLOCAL=1) if link == "tcp" else {})
    return [
        Contender(f"mpich-{netmod}", Program.MPICH, link, _cvars(CH4_NETMOD=netmod) | settings)
        for netmod in (("ofi",) if link == "tcp" else ("ucx", "ofi"))
    ]


def _intel(link: str, *, oversubscribed: bool) -> list[Contender]:
    mpi = {"I_MPI_FABRICS": "shm"}
    if link == "tcp":
        # The fabric alone would leave small collectives on shared memory.
        mpi = {"I_MPI_FABRICS": "ofi", "I_MPI_COLL_INTRANODE": "pt2pt"}
    # Worker threads have no cores of their own, but only with them does oneCCL yield.
    ccl = {"CCL_ATL_TRANSPORT": "mpi", "CCL_WORKER_OFFLOAD": str(int(oversubscribed))}
    if oversubscribed:
        spins = ("", "COLL_SHM_PROGRESS_", "SHM_RECV_", "SHM_SEND_")
        mpi |= {"I_MPI_THREAD_YIELD": "2"} | {f"I_MPI_{spin}SPIN_COUNT": "1" for spin in spins}
        ccl |= {"CCL_YIELD": "sched_yield", "CCL_SPIN_COUNT": "1"}
    return [
        Contender("intelmpi", Program.INTELMPI, link, mpi),
        Contender("oneccl", Program.ONECCL, link, mpi | ccl),
    ]


def _contenders(link: str, ranks: int) -> tuple[Contender, ...]:
    oversubscribed = ranks > CORES
    open_mpi = _open_mpi_tcp if link == "tcp" else _open_mpi_shared
    return (
        *_ours(link, floor=link == "shm" or ranks == 2),
        *open_mpi(oversubscribed=oversubscribed),
        *_open_mpi_ucx(link, oversubscribed=oversubscribed),
        *_mpich(link, oversubscribed=oversubscribed),
        *_intel(link, oversubscribed=oversubscribed),
        Contender("gloo", Program.GLOO, "tcp"),
    )


CASES = (
    Case("shm", "2 ranks, shared memory", 2, _contenders("shm", 2)),
    Case("tcp", "2 ranks, TCP", 2, _contenders("tcp", 2)),
    Case("oversubscribed-3", "3 ranks on 2 cores", 3, _contenders("shm", 3), ALLREDUCE),
    Case("oversubscribed", "4 ranks on 2 cores", 4, _contenders("shm", 4)),
    Case("oversubscribed-8", "8 ranks on 2 cores", 8, _contenders("shm", 8), ALLREDUCE),
    Case("oversubscribed-tcp", "4 ranks on 2 cores, TCP", 4, _contenders("tcp", 4)),
)
