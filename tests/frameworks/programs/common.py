"""What the programs share. Each knows nothing of regloo, and saves its results in argv[1]."""

import sys
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils.data import TensorDataset


def folder() -> Path:
    return Path(sys.argv[1])


def make_model(seed: int = 0) -> nn.Module:
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 2))


def make_data(seed: int = 0) -> TensorDataset:
    inputs = torch.randn(64, 8, generator=torch.Generator().manual_seed(seed))
    return TensorDataset(inputs, inputs[:, :2] * inputs[:, 2:4])


def loss_of(model: nn.Module, batch: tuple[Tensor, ...]) -> Tensor:
    inputs, targets = batch
    return nn.functional.mse_loss(model(inputs), targets)


def save(rank: int, results: object, where: Path | None = None) -> None:
    torch.save(results, (where or folder()) / f"rank{rank}.pt")
