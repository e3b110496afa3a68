"""Trains with checkpoints in the given folder. At the first attempt, rank 1 is killed."""

import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from harness import DEVICE, RANK, TIMEOUT, train_transformer

FATAL_STEP, STEPS = 3, 6
checkpoint = Path(sys.argv[1]) / "checkpoint"
first_attempt = os.environ["TORCHELASTIC_RESTART_COUNT"] == "0"
if first_attempt:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # So that the survivor can tell what it saw.

dist.init_process_group("regloo", timeout=TIMEOUT)
arguments = ["--width", "32", "--layers", "1", "--device", DEVICE.type]
options = train_transformer.make_parser().parse_args(arguments)
trainer = train_transformer.Trainer(options, dist.group.WORLD)
start = 0
if not first_attempt:
    start, model, optimizer = torch.load(checkpoint)
    trainer.model.load_state_dict(model)
    trainer.optimizer.load_state_dict(optimizer)

for step in range(start, STEPS):
    if first_attempt and step == FATAL_STEP and RANK == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    try:
        loss = trainer.step(step)
    except RuntimeError as error:
        sys.exit(f"the survivor saw: {error}")
    if RANK == 0:
        torch.save(
            (step + 1, trainer.model.state_dict(), trainer.optimizer.state_dict()), checkpoint
        )
    dist.all_reduce(loss, dist.ReduceOp.AVG)

alone = train_transformer.Trainer(options, None)
torch.testing.assert_close(loss, [alone.step(step) for step in range(STEPS)][-1], rtol=1e-4, atol=0)
print(f"rank {RANK} resumed at step {start}")
dist.destroy_process_group()
