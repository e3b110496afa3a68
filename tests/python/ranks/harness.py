"""Runs test cases on every rank of a torchrun job. TEST_DEVICE is cpu or cuda."""

import faulthandler
import os
import sys
import unittest
import warnings
from datetime import timedelta
from pathlib import Path

if os.environ.get("TEST_WITHOUT_SHELL"):  # As under a torch that is newer than the package.
    from importlib.metadata import version

    sys.modules["regloo._torch._shell_" + version("torch").split("+")[0].replace(".", "_")] = None

import regloo  # noqa: F401
import torch
import torch.distributed as dist

sys.path.append(str(Path(__file__).parents[3] / "examples"))
import train_transformer

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
RANKS = range(SIZE)
LAST, NEXT, PREVIOUS = SIZE - 1, (RANK + 1) % SIZE, (RANK - 1) % SIZE
DEVICE = train_transformer.choose_device(os.environ.get("TEST_DEVICE", "cpu"))
TIMEOUT = timedelta(seconds=float(os.environ.get("TEST_TIMEOUT", 120)))
STORE = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]), timeout=TIMEOUT)

needs_cuda = unittest.skipUnless(DEVICE.type == "cuda", "needs a GPU")


class RankTest(unittest.TestCase):
    """Each test has a world of its own, so that a failure ends only that test on the others."""

    def setUp(self):
        warnings.simplefilter("ignore", FutureWarning)  # Names that older releases need.
        warnings.filterwarnings("ignore", ".* support is experimental")
        warnings.filterwarnings("ignore", ".*TorchScript", DeprecationWarning)
        self.store = dist.PrefixStore(self.id(), STORE)
        self.connect()

    def tearDown(self):
        if dist.is_initialized():
            dist.destroy_process_group()

    def connect(self, backend="regloo", store=None, **more):
        self.tearDown()
        dist.init_process_group(
            backend, store=store or self.store, rank=RANK, world_size=SIZE, timeout=TIMEOUT, **more
        )

    def meet(self, name):
        """A barrier that does not use the backend."""
        self.store.set(f"{name}/{RANK}", "here")
        self.store.wait([f"{name}/{rank}" for rank in RANKS])

    def assert_same(self, actual, expected):
        torch.testing.assert_close(actual, expected, rtol=0, atol=0, check_device=False)


def full(value, count=4, dtype=torch.float32):
    return torch.full((count,), value, dtype=dtype, device=DEVICE)


def say(line):
    os.write(1, f"{line}\n".encode())  # In one piece, as the ranks share their output.


class Report(unittest.TestResult):
    """Tells of each failure at once, and of where a test hangs."""

    def startTest(self, test):
        super().startTest(test)
        faulthandler.dump_traceback_later(TIMEOUT.total_seconds() * 0.9)

    def stopTest(self, test):
        faulthandler.cancel_dump_traceback_later()

    def addError(self, test, error):
        super().addError(test, error)
        say(f"rank {RANK} FAILED {test}\n{self.errors[-1][1]}")

    addFailure = addError

    def addSkip(self, test, reason):
        super().addSkip(test, reason)
        if RANK == 0:
            say(f"skipped {test}: {reason}")


def main(*modules):
    """Ends normally even after a failure, as torchrun would stop the others before they report."""
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{word}*" for word in sys.argv[1:]] or None
    report = Report()
    unittest.TestSuite(loader.loadTestsFromModule(module) for module in modules).run(report)
    if report.wasSuccessful() and report.testsRun > 0:
        say(f"rank {RANK} passed {report.testsRun - len(report.skipped)} tests")
