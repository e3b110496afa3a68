"""Ray Train starts a local cluster, and trains with DDP on two of its workers."""

from pathlib import Path

import ray.train.torch
import torch
from torch.utils.data import DataLoader

from common import folder, loss_of, make_data, make_model, save


def train(config: dict[str, Path]) -> None:
    rank = ray.train.get_context().get_world_rank()
    model = ray.train.torch.prepare_model(make_model(seed=rank))
    optimizer = torch.optim.Adam(model.parameters())
    for batch in ray.train.torch.prepare_data_loader(DataLoader(make_data(), 8)):
        optimizer.zero_grad()
        loss_of(model, batch).backward()
        optimizer.step()
    save(rank, model.state_dict(), config["folder"])


ray.init(address="local", num_cpus=3, include_dashboard=False, object_store_memory=100 << 20)
ray.train.torch.TorchTrainer(
    train,
    train_loop_config={"folder": folder()},
    scaling_config=ray.train.ScalingConfig(num_workers=2),
    run_config=ray.train.RunConfig(storage_path=str(folder())),
).fit()
ray.shutdown()
