"""Transformers' Trainer trains, saves and evaluates a tiny GPT-2."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

from common import folder, save

torch.manual_seed(0)
config = GPT2Config(
    vocab_size=64, n_positions=16, n_embd=32, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0
)
model = GPT2LMHeadModel(config)
data = [{"input_ids": row, "labels": row} for row in torch.randint(64, (50, 16))]
arguments = TrainingArguments(
    output_dir=str(folder() / "run"),
    use_cpu=True,
    ddp_backend="gloo",
    max_steps=6,
    save_steps=3,
    per_device_train_batch_size=4,
    report_to=[],
    disable_tqdm=True,
)
trainer = Trainer(model, arguments, train_dataset=data, eval_dataset=data)
losses = [trainer.train().training_loss, trainer.evaluate()["eval_loss"]]
save(arguments.process_index, [losses, model.state_dict()])
trainer.accelerator.end_training()
