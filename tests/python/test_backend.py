"""Tests the regloo package that this Python imports, under the real torchrun.

Starting torch takes long, so the programs in ranks/ hold many tests each. TEST_DEVICE=cuda runs
them with CUDA tensors; the ranks share the GPUs that there are.
"""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from contextlib import ExitStack, nullcontext
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import hosts

RANKS = Path(__file__).with_name("ranks")
EXAMPLES = Path(__file__).parents[2] / "examples"
EXAMPLE = EXAMPLES / "train_transformer.py"
PACKAGE = Path(importlib.util.find_spec("regloo").origin).parent
DEVICE = os.environ.get("TEST_DEVICE", "cpu")
TIMEOUT = 4 * float(os.environ.get("TEST_TIMEOUT", 120))


class Torchrun(unittest.TestCase):
    def launch(self, commands, interface):
        """Runs the commands at once, and returns their output."""
        settings = {"GLOO_SOCKET_IFNAME": interface, "REGLOO_IFNAME": interface}
        environment = {**os.environ, **settings, "OMP_NUM_THREADS": "1"}
        with tempfile.TemporaryFile("a+") as log, ExitStack() as running:
            agents = []
            for command in commands:
                agent = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
                agents.append(running.enter_context(agent))
                running.callback(agent.terminate)  # An agent ends its ranks first.
            try:
                statuses = [agent.wait(TIMEOUT) for agent in agents]
            except subprocess.TimeoutExpired:
                statuses = ["timed out"]
            running.close()
            log.seek(0)
            output = log.read()
        self.assertEqual(set(statuses), {0}, output)
        return output

    def torchrun(self, ranks, *arguments):
        command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
        command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        with hosts.hosts(1) if hosts.permitted() else nullcontext([[]]) as (on_host,):
            return self.launch([[*on_host, *command, *arguments]], "lo")

    def run_cases(self, ranks, program):
        output = self.torchrun(ranks, RANKS / program, *os.environ.get("TEST_CASES", "").split())
        self.assertEqual(len(re.findall(r"rank \d passed", output)), ranks, output)
        print(*re.findall(r"^(?:skipped|rank 0 passed).*", output, re.MULTILINE), sep="\n")

    def test_operations(self):
        self.run_cases(3, "operations.py")

    @unittest.skipIf(version("torch") < "2.16", "an earlier torch needs its compiled shell")
    def test_without_shell(self):
        with mock.patch.dict(os.environ, TEST_WITHOUT_SHELL="1"):
            self.run_cases(3, "operations.py")

    def test_as_gloo(self):
        with mock.patch.dict(os.environ, REGLOO_REPLACE_GLOO="1"):
            self.run_cases(3, "as_gloo.py")

    def test_training(self):
        self.run_cases(4, "training.py")

    def test_restart(self):
        with tempfile.TemporaryDirectory() as folder:
            output = self.torchrun(2, "--max-restarts=1", RANKS / "elastic.py", folder)
        self.assertRegex(output, r"the survivor saw: .*rank 1 \(.*\) cannot be reached")
        self.assertEqual(output.count("resumed at step 3"), 2, output)

    def on_two_hosts(self, *arguments):
        if not hosts.permitted():
            self.skipTest("network namespaces need root and iproute2")
        command = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2"]
        command += [f"--master-addr={hosts.address(0)}"]
        with hosts.hosts(2) as both:
            commands = [
                [*on, *command, f"--node-rank={n}", *arguments] for n, on in enumerate(both)
            ]
            return self.launch(commands, hosts.INTERFACE)

    def test_compression(self):
        output = self.on_two_hosts(RANKS / "compression.py")
        self.assertEqual(len(re.findall(r"rank \d passed", output)), 2, output)

    def test_two_hosts(self):
        output = self.on_two_hosts(
            EXAMPLE, "--device", DEVICE, "--width=64", "--layers=1", "--steps=20"
        )
        self.assertIn("rank 1 is reached by tcp", output)
        first, *_, last = map(float, re.findall(r"loss (\S+)", output))
        self.assertLess(last, first - 1)


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


class Arrays(unittest.TestCase):
    def on_three_ranks(self, program):
        launcher = shutil.which("regloo") or PACKAGE / "bin/regloo"
        command = [launcher, "run", "-n", "3", "--", sys.executable, program]
        result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def test_calls(self):
        self.on_three_ranks(RANKS / "arrays.py")

    @unittest.skipUnless(DEVICE == "cuda", "this needs a GPU, and TEST_DEVICE=cuda")
    def test_on_a_gpu(self):
        self.on_three_ranks(RANKS / "gpu_arrays.py")

    def test_example(self):
        self.assertIn("of a single process", self.on_three_ranks(EXAMPLES / "train_numpy.py"))


class Package(unittest.TestCase):
    def expect_output(self, expected, program, **environment):
        result = python("-c", program, **environment)
        self.assertEqual(result.stdout.strip(), expected, result.stderr)

    def test_its_modules_export_only_their_entry_points(self):
        for module in PACKAGE.rglob("_*.so"):
            listing = subprocess.check_output(
                ["nm", "-D", "--defined-only", "-j", module], text=True
            )
            self.assertEqual(listing.split(), ["PyInit_" + module.name.partition(".")[0]])

    def test_unasked_it_is_not_loaded_and_asked_it_is_found_in_any_order(self):
        program = """
import sys, torch, torch.distributed as dist
print("regloo" in sys.modules, dist.ProcessGroupGloo.__module__.split(".")[0])
"""
        self.expect_output("False torch", program)
        self.expect_output("True regloo", program, REGLOO_REPLACE_GLOO=" On")
        first = "import regloo; regloo.replace_gloo()"
        program = first + program + "assert dist.Backend.REGLOO"
        self.expect_output("True regloo", program, TORCH_DEVICE_BACKEND_AUTOLOAD="0")

    def test_an_old_torch_that_it_was_not_built_for_gets_advice(self):
        result = python("-c", "import torch, regloo; torch.__version__ = '2.12.9'; regloo.Options")
        self.assertIn("not built for this torch, 2.12.9", result.stderr)
        self.assertIn("pip install --force-reinstall", result.stderr)


if __name__ == "__main__":
    unittest.main()
