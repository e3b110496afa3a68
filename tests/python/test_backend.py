"""Tests the regloo package that this Python imports, under the real torchrun.

Starting torch takes long, so the programs in ranks/ hold many tests each. TEST_DEVICE=cuda runs
them with CUDA tensors; the ranks share the GPUs that there are.
"""

import importlib.machinery
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from contextlib import ExitStack, nullcontext
from pathlib import Path

import hosts

RANKS = Path(__file__).with_name("ranks")
EXAMPLE = Path(__file__).parents[2] / "examples/train_transformer.py"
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


class Package(unittest.TestCase):
    def test_it_exports_only_its_entry_point(self):
        (module,) = PACKAGE.glob(f"_backend{importlib.machinery.EXTENSION_SUFFIXES[0]}")
        symbols = subprocess.check_output(["nm", "--dynamic", "--demangle", module], text=True)
        defined = re.findall(r"^[0-9a-f]+ \w (.*)", symbols, re.MULTILINE)
        self.assertEqual(defined, ["PyInit__backend"])
        self.assertNotIn("gloo::", symbols)

    def test_another_torch_gets_advice(self):
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copytree(PACKAGE, Path(folder) / "regloo")
            (copy / "torch_version.txt").write_text("2.1.0\n")
            command = [sys.executable, "-c", "import regloo"]
            result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        self.assertIn("ImportError: regloo was built for torch 2.1.0", result.stderr)
        self.assertIn("pip install --force-reinstall", result.stderr)


if __name__ == "__main__":
    unittest.main()
