"""torch.distributed.checkpoint saves a sharded model in both ways, and loads it into others."""

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from common import folder, loss_of, make_data, make_model, save

dist.init_process_group("gloo")
rank = dist.get_rank()
model = fully_shard(make_model(), mesh=init_device_mesh("cpu", (dist.get_world_size(),)))
optimizer = torch.optim.Adam(model.parameters())
for step in range(3):
    optimizer.zero_grad()
    loss_of(model, make_data(2 * step + rank).tensors).backward()
    optimizer.step()

state = dict(zip(("model", "optimizer"), get_state_dict(model, optimizer), strict=True))
dcp.save(state, checkpoint_id=folder() / "blocking")
dcp.async_save(state, checkpoint_id=folder() / "background").result()

trained = {name: value.full_tensor() for name, value in state["model"].items()}
for name in ("blocking", "background"):
    whole = {"model": make_model(seed=1).state_dict()}
    dcp.load(whole, checkpoint_id=folder() / name)
    torch.testing.assert_close(whole["model"], trained, rtol=0, atol=0)
save(rank, trained)
dist.destroy_process_group()
