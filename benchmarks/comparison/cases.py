"""What is compared: the cases, and each peer's configuration in them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum

CORES = 2
KIB, MIB = 1 << 10, 1 << 20
SIZES = (8, KIB, 64 * KIB, MIB, 16 * MIB, 128 * MIB)
LARGE = SIZES[2:]


class Program(Enum):
    """The library that a build of the race links beside regloo."""

    GLOO = "gloo"
    OPENMPI = "openmpi"
    INTELMPI = "intelmpi"


@dataclass(frozen=True)
class Peer:
    name: str
    program: Program
    link: str  # "shm" or "tcp"; checked against the bytes that cross the loopback interface.
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    collective: str
    option: str  # As in a cell of benchmarks/race, or "plain".
    link: str
    ranks: int = 2
    sizes: Sequence[int] = SIZES
    against_gloo: bool = False

    @property
    def name(self) -> str:
        return f"{self.collective}-{self.option}-{self.link}-{self.ranks}"

    def cell(self, size: int) -> str:
        return f"{self.collective}:{size}" + ("" if self.option == "plain" else f":{self.option}")

    @property
    def peers(self) -> list[Peer]:
        if self.against_gloo:
            return [Peer("gloo", Program.GLOO, "tcp")]
        oversubscribed = self.ranks > CORES
        return [
            *_open_mpi(self.link, oversubscribed=oversubscribed),
            _intel_mpi(self.link, oversubscribed=oversubscribed),
        ]


def _mca(**parameters: object) -> dict[str, str]:
    return {f"OMPI_MCA_{name}": str(value) for name, value in parameters.items()}


def _open_mpi(link: str, *, oversubscribed: bool) -> list[Peer]:
    ob1 = _mca(pml="ob1", btl="self,sm")
    ucx = _mca(pml="ucx", btl="self", pml_ucx_tls="any", pml_ucx_devices="any")
    if oversubscribed:
        ucx |= _mca(pml_ucx_progress_iterations=1)  # Polls between chances to yield.
    if link == "tcp":
        # The default limit makes a 64 KiB message wait for a handshake.
        ob1 |= _mca(btl="self,tcp", btl_tcp_eager_limit=1 << 18, btl_tcp_max_send_size=1 << 18)
        ucx |= {"UCX_TLS": "self,tcp"}
    ucc = ucx | _mca(coll_ucc_enable=1, coll_ucc_priority=100)
    idle = _mca(mpi_yield_when_idle=int(oversubscribed))
    return [
        Peer(f"openmpi-{name}", Program.OPENMPI, link, settings | idle)
        for name, settings in (("tcp" if link == "tcp" else "sm", ob1), ("ucx", ucx), ("ucc", ucc))
    ]


def _intel_mpi(link: str, *, oversubscribed: bool) -> Peer:
    settings = {"I_MPI_FABRICS": "shm"}
    if link == "tcp":
        # The fabric alone would leave small collectives on shared memory.
        settings = {"I_MPI_FABRICS": "ofi", "I_MPI_COLL_INTRANODE": "pt2pt"}
    if oversubscribed:
        spins = ("", "COLL_SHM_PROGRESS_", "SHM_RECV_", "SHM_SEND_")
        settings |= {"I_MPI_THREAD_YIELD": "2"} | {f"I_MPI_{s}SPIN_COUNT": "1" for s in spins}
    return Peer("intelmpi", Program.INTELMPI, link, settings)


_LINKS = ("shm", "tcp")
_MOVING = ("allgather", "alltoall", "broadcast")
CASES = (
    *(Case("allreduce", "plain", link, ranks) for ranks in (2, 4) for link in _LINKS),
    *(Case("allreduce", "busy1", link, sizes=SIZES[:-1]) for link in _LINKS),
    *(
        Case("allreduce", f"busy{threads}", link, sizes=SIZES[:3], against_gloo=True)
        for threads in (4, 8)
        for link in _LINKS
    ),
    *(Case("allreduce", "layers", link, sizes=(64, KIB, 16 * KIB)) for link in _LINKS),
    *(Case("allreduce", "own", "shm", ranks, LARGE) for ranks in (2, 4)),
    *(Case(name, option, "shm", sizes=LARGE) for option in ("plain", "own") for name in _MOVING),
    *(Case(name, "plain", "tcp") for name in _MOVING),
    *(Case(name, "plain", link) for name in ("reduce_scatter", "pingpong") for link in _LINKS),
    *(
        Case("train", option, link, sizes=(KIB, 64 * KIB, MIB), against_gloo=True)
        for option, link in (("plain", "shm"), ("plain", "tcp"), ("local", "shm"))
    ),
    Case("pingpong", "plain", "tcp", 4, LARGE[:-1]),
    *(Case("barrier", "plain", link, sizes=(0,)) for link in _LINKS),
)
