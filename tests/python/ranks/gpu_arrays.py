"""regloo.connect() with arrays on a GPU, on three ranks of `regloo run`. Torch makes them."""

import unittest

import regloo
import torch
from torch.testing import assert_close

WORLD = regloo.connect(timeout=120)
RANK, SIZE = WORLD.rank, WORLD.size


def numbers(count):
    return torch.arange(count, dtype=torch.float32, device="cuda")


class OnGpu(unittest.TestCase):
    def test_any_strides(self):
        for view in (lambda t: t, lambda t: t.permute(2, 0, 1), lambda t: t[:, 1::2, ::3]):
            whole = numbers(24000).reshape(20, 30, 40)
            expected = whole.clone()
            view(expected).mul_(SIZE)
            WORLD.allreduce(view(whole))
            assert_close(whole, expected)

    def test_a_queued_call_keeps_the_order_of_its_stream(self):
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            for view in (lambda t: t, lambda t: t[::2]):
                part = view(numbers(100000)).mul_(2)
                WORLD.allreduce(part, stream=stream, queued=True)
                assert_close(part + 1, view(numbers(100000)) * 2 * SIZE + 1)

    def test_messages_to_the_next_rank_and_to_this_one(self):
        for step in (0, 1):
            sent, received = numbers(1000) + RANK, torch.zeros(1000, device="cuda")
            work = WORLD.send_async(sent, (RANK + step) % SIZE)
            WORLD.recv(received, (RANK - step) % SIZE)
            work.wait()
            assert_close(received, numbers(1000) + (RANK - step) % SIZE)

    def test_a_gather_into_a_transposed_array(self):
        out = torch.zeros(5, SIZE, device="cuda")
        WORLD.allgather(numbers(5) + RANK, out.T)
        assert_close(out, numbers(5)[:, None] + numbers(SIZE))


unittest.main()
