"""DeepSpeed trains on the CPU with each stage of ZeRO."""

import deepspeed
import torch
import torch.distributed as dist

from common import loss_of, make_data, make_model, save

# Its allreduce for inference is slow to compile, and does not use the backend.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
deepspeed.init_distributed()
rank, losses = dist.get_rank(), []
for stage in range(4):
    model = make_model(seed=rank)
    engine, *_ = deepspeed.initialize(
        model=model,
        optimizer=torch.optim.Adam(model.parameters()),
        config={
            "train_micro_batch_size_per_gpu": 64,
            "gradient_clipping": 1.0,
            "zero_optimization": {
                "stage": stage,
                "reduce_bucket_size": 1000,
                "allgather_bucket_size": 1000,
                "stage3_param_persistence_threshold": 0,
            },
        },
    )
    for step in range(4):
        loss = loss_of(engine, make_data(2 * step + rank).tensors)
        engine.backward(loss)
        engine.step()
        losses.append(loss.detach())
save(rank, losses)
dist.destroy_process_group()
