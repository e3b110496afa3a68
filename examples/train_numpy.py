"""Data-parallel logistic regression on NumPy alone.

regloo run -n 4 -- python examples/train_numpy.py
"""

import numpy as np
import regloo
from numpy.typing import NDArray

Array = NDArray[np.float64]

SAMPLES, FEATURES, STEPS, RATE = 4096, 32, 200, 1.0


def make_data() -> tuple[Array, Array]:
    random = np.random.default_rng(0)
    inputs = random.normal(size=(SAMPLES, FEATURES))
    return inputs, (inputs @ random.normal(size=FEATURES) > 0).astype(np.float64)


def gradient_of(weights: Array, inputs: Array, labels: Array) -> Array:
    """Of the loss, summed over these samples."""
    errors: Array = 1 / (1 + np.exp(-inputs @ weights)) - labels
    return inputs.T @ errors


def main() -> None:
    inputs, labels = make_data()
    with regloo.connect() as world:
        own = slice(world.rank, None, world.size)
        weights = world.broadcast(np.random.default_rng().normal(size=FEATURES))
        alone = weights.copy()
        for _ in range(STEPS):
            gradient = world.allreduce(gradient_of(weights, inputs[own], labels[own]))
            weights -= RATE * gradient / SAMPLES

        right = world.gather_object(int(((inputs[own] @ weights > 0) == labels[own]).sum()))
        if right is not None:
            for _ in range(STEPS):
                alone -= RATE * gradient_of(alone, inputs, labels) / SAMPLES
            np.testing.assert_allclose(weights, alone)
            print(f"{sum(right) / SAMPLES:.1%} right, with the weights of a single process.")


if __name__ == "__main__":
    main()
