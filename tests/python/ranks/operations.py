"""Needs three ranks. Arguments choose tests by name."""

import behaviour
import collectives
import harness
import order
import parity
import streams
import torch
import torch.distributed as dist

harness.main(collectives, behaviour, order, parity, streams)

# The process must end normally with a live group, and with a callback that waits for a call.
dist.init_process_group("regloo")
dist.irecv(torch.zeros(1), harness.PREVIOUS).get_future().then(lambda _: None)
