"""Lightning starts its own second process, and trains with DDP."""

import lightning
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from common import folder, loss_of, make_data, make_model, save


class Module(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.model = make_model()

    def training_step(self, batch: tuple[Tensor, ...]) -> Tensor:
        loss = loss_of(self.model, batch)
        self.log("loss", loss, on_epoch=True, sync_dist=True)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters())


module = Module()
trainer = lightning.Trainer(
    accelerator="cpu",
    devices=2,
    strategy="ddp",
    max_epochs=2,
    default_root_dir=folder(),
    logger=False,
    enable_progress_bar=False,
)
trainer.fit(module, DataLoader(make_data(), 8))
save(trainer.global_rank, [trainer.callback_metrics["loss_epoch"], module.state_dict()])
