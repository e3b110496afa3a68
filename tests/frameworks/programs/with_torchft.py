"""torchft trains two replicas under its lighthouse. One is killed in a step, and started again.

No step counts without both, so the weights must be those of a run in which nothing failed.
"""

import multiprocessing
import os
import signal
from datetime import timedelta

import torch
import torch.distributed as dist
import torchft
from torchft.coordination import LighthouseServer

from common import loss_of, make_data, make_model, save

STEPS, FATAL_STEP = 8, 3
TIMEOUT = timedelta(seconds=60)


def undisturbed() -> dict[str, torch.Tensor]:
    model = make_model()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(STEPS):
        optimizer.zero_grad()
        for replica in range(2):
            (loss_of(model, make_data(2 * step + replica).tensors) / 2).backward()
        optimizer.step()
    return model.state_dict()


def train(replica: int, lighthouse: str, doomed: bool) -> None:
    model = make_model()
    store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    manager = torchft.Manager(
        pg=torchft.ProcessGroupGloo(TIMEOUT),
        load_state_dict=model.load_state_dict,
        state_dict=model.state_dict,
        min_replica_size=2,
        use_async_quorum=False,
        timeout=TIMEOUT,
        quorum_timeout=4 * TIMEOUT,
        rank=0,
        world_size=1,
        store_addr="127.0.0.1",
        store_port=store.port,
        lighthouse_addr=lighthouse,
        replica_id=f"replica{replica}",
        hostname="127.0.0.1",
    )
    optimizer = torchft.Optimizer(manager, torch.optim.SGD(model.parameters(), lr=0.1))
    failed_steps = 0
    while manager.current_step() < STEPS:
        optimizer.zero_grad()
        step = manager.current_step()
        if doomed and step == FATAL_STEP:
            os.kill(os.getpid(), signal.SIGKILL)
        loss_of(model, make_data(2 * step + replica).tensors).backward()
        # Its DDP wrapper fails an assertion when a replica dies, on gloo too.
        for work in [manager.allreduce(each.grad) for each in model.parameters()]:
            work.wait()
        optimizer.step()
        failed_steps += manager.current_step() == step

    assert failed_steps == (replica == 0), f"{failed_steps} steps failed"
    torch.testing.assert_close(model.state_dict(), undisturbed())
    save(replica, model.state_dict())
    manager.shutdown()


def main() -> None:
    lighthouse = LighthouseServer(bind="127.0.0.1:0", min_replicas=2)
    address = "http://127.0.0.1:" + lighthouse.address().rpartition(":")[2]

    def start(replica: int, doomed: bool = False) -> multiprocessing.process.BaseProcess:
        process = multiprocessing.get_context("spawn").Process(
            target=train, args=(replica, address, doomed), daemon=True
        )
        process.start()
        return process

    survivor, victim = start(0), start(1, doomed=True)
    victim.join()
    assert victim.exitcode == -signal.SIGKILL
    for process in (survivor, start(1)):
        process.join()
        assert process.exitcode == 0
    lighthouse.shutdown()


if __name__ == "__main__":
    main()
