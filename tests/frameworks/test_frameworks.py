"""Runs each program of programs/ on gloo and on regloo. scripts/test-frameworks starts this.

There are two ranks, whose sum has no order, so the results must be the same to the last bit.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import unittest
from contextlib import nullcontext, suppress
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).parents[1] / "python"))
import hosts

PROGRAMS = Path(__file__).with_name("programs")
TIMEOUT = 4 * float(os.environ.get("TEST_TIMEOUT", 120))
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
TORCHRUN += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]

COMMON = {
    "CUDA_VISIBLE_DEVICES": "",
    "DS_ACCELERATOR": "cpu",
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",
    "RAY_DEDUP_LOGS": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "REGLOO_IFNAME": "lo",
    "REGLOO_LOG": "info",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
}
ON_GLOO = {"REGLOO_REPLACE_GLOO": "0", "GLOO_SOCKET_IFNAME": "lo"}
# With no such interface, any group of the real gloo fails. regloo prefers its own variable.
ON_REGLOO = {"REGLOO_REPLACE_GLOO": "1", "GLOO_SOCKET_IFNAME": "absent0"}

listens_everywhere = unittest.skipUnless(hosts.permitted(), "it needs a network namespace")


def run_to_the_end(command, environment, folder):
    """Returns the status and the output. No process that it starts outlives it."""
    with open(folder / "log", "a+") as log:
        job = subprocess.Popen(
            command, env=environment, cwd=folder, stdout=log, stderr=log, start_new_session=True
        )
        try:
            status = job.wait(TIMEOUT)
        except subprocess.TimeoutExpired:
            status = "timed out"
        finally:
            job.terminate()  # Torchrun's ranks have sessions of their own, so it must end them.
            with suppress(subprocess.TimeoutExpired):
                job.wait(40)
            with suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
        log.seek(0)
        return status, log.read()


class Frameworks(unittest.TestCase):
    def run_program(self, arguments, settings):
        """Returns what the ranks saved, and those of them whose collectives regloo has logged."""
        with (
            tempfile.TemporaryDirectory() as name,
            hosts.hosts(1) if hosts.permitted() else nullcontext([[]]) as (on_host,),
        ):
            folder, environment = Path(name), os.environ | COMMON | settings
            environment["PYTHONPATH"] = f"{PROGRAMS}:{environment.get('PYTHONPATH', '')}"
            environment["RAY_TMPDIR"] = name
            command = [*on_host, sys.executable, *arguments, folder]
            status, output = run_to_the_end(command, environment, folder)
            self.assertEqual(status, 0, f"With {settings}:\n{output}")
            results = [torch.load(folder / f"rank{rank}.pt") for rank in range(2)]
        return results, set(re.findall(r"\[regloo INFO\] rank (\d) \S+ runs (?!barrier)", output))

    def compare(self, name, launcher=()):
        arguments = [*launcher, PROGRAMS / f"with_{name}.py"]
        expected, on_regloo = self.run_program(arguments, ON_GLOO)
        self.assertEqual(on_regloo, set())
        actual, on_regloo = self.run_program(arguments, ON_REGLOO)
        self.assertEqual(on_regloo, {"0", "1"})
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)

    def test_checkpoint(self):
        self.compare("checkpoint", TORCHRUN)

    def test_accelerate(self):
        self.compare("accelerate", TORCHRUN)

    def test_transformers(self):
        self.compare("transformers", TORCHRUN)

    def test_lightning(self):
        self.compare("lightning")

    @listens_everywhere
    def test_ray(self):
        self.compare("ray")

    @listens_everywhere
    def test_deepspeed(self):
        self.compare("deepspeed", TORCHRUN)

    @listens_everywhere
    def test_torchft(self):
        self.compare("torchft")

    @listens_everywhere
    def test_vllm(self):
        self.compare("vllm", TORCHRUN)


if __name__ == "__main__":
    unittest.main()
