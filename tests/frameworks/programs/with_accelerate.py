"""accelerate trains with accumulation, and gathers tensors and objects."""

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch.utils.data import DataLoader

from common import loss_of, make_data, make_model, save

accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
model = make_model(seed=accelerator.process_index)
model, optimizer, loader = accelerator.prepare(
    model, torch.optim.Adam(model.parameters()), DataLoader(make_data(), 4, shuffle=True)
)
losses = []
for batch in loader:
    with accelerator.accumulate(model):
        loss = loss_of(model, batch)
        accelerator.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
    losses += [accelerator.gather(loss.detach()), accelerator.reduce(loss.detach(), "mean")]

accelerator.wait_for_everyone()
assert gather_object([accelerator.process_index]) == [0, 1]
save(accelerator.process_index, [losses, accelerator.get_state_dict(model)])
accelerator.end_training()
