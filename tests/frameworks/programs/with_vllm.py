"""vLLM makes its groups, and uses those on the CPU that carry its metadata. No model is served."""

import os

import torch
from vllm.config import VllmConfig, set_current_vllm_config
from vllm.config.device import DeviceConfig
from vllm.distributed import parallel_state
from vllm.distributed.utils import (
    stateless_destroy_torch_distributed_process_group,
    stateless_init_torch_distributed_process_group,
)

from common import save

rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
with set_current_vllm_config(VllmConfig(device_config=DeviceConfig("cpu"))):
    parallel_state.init_distributed_environment(size, rank, "env://", rank, backend="gloo")
    group = parallel_state.init_model_parallel_group(
        [list(range(size))],
        rank,
        "gloo",
        use_message_queue_broadcaster=True,
        use_device_communicator=False,
    )

assert parallel_state.in_the_same_node_as(group.cpu_group) == [True] * size
own = {"tokens": torch.arange(6) + rank, "step": rank}
results = [group.broadcast_object(own), group.broadcast_tensor_dict(own)]
if rank == 0:
    group.send_tensor_dict(own)
else:
    results.append(group.recv_tensor_dict())
group.barrier()

# Data-parallel engines agree through a group that torch does not know of, with its own store.
del os.environ["TORCHELASTIC_USE_AGENT_STORE"]
apart = stateless_init_torch_distributed_process_group("127.0.0.1", 29600, rank, size, "gloo")
torch.distributed.all_reduce(own["tokens"], torch.distributed.ReduceOp.MAX, apart)
save(rank, [results, own])
stateless_destroy_torch_distributed_process_group(apart)
group.destroy()
parallel_state.destroy_distributed_environment()
