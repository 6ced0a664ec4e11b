"""Times calls on tiny arrays, which is nearly all overhead: the best of several rounds, in µs."""

import argparse
import timeit
from typing import Any

import numpy as np
import torch

import lanewise

# Lanewise's call without its closing parenthesis, and PyTorch's own.
CALLS = [
    ("lw.conv(image, w, padding=1", "F.conv2d(image, w, padding=1)"),
    ("lw.matmul(a, a", "torch.matmul(a, a)"),
    ("lw.softmax(a", "torch.softmax(a, -1)"),
    ("lw.max_pool(image, 2", "F.max_pool2d(image, 2)"),
    ("lw.avg_pool(image, 2", "F.avg_pool2d(image, 2)"),
    ("lw.attention(a, a, a", "F.scaled_dot_product_attention(a, a, a)"),
    ("lw.reorder(a", "a.clone()"),
    ("lw.layer_norm(a", "F.layer_norm(a, (4,))"),
    ("lw.elementwise(a, relu", "torch.relu(a)"),
]
SHAPES = {"image": (1, 2, 4, 4), "w": (2, 2, 3, 3), "a": (4, 4)}
CALLS_A_ROUND = 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    rounds = parser.parse_args().rounds

    generator = np.random.default_rng(0)
    arrays = {name: generator.standard_normal(shape, np.float32) for name, shape in SHAPES.items()}
    common = {"lw": lanewise, "torch": torch, "F": torch.nn.functional}
    numpy: dict[str, Any] = {**common, **arrays, "relu": lanewise.steps.relu()}
    tensors = numpy | {name: torch.from_numpy(array) for name, array in arrays.items()}

    print(
        "| Call | NumPy | NumPy with `out=` | On tensors | PyTorch's own |\n|---|--:|--:|--:|--:|"
    )
    for ours, theirs in CALLS:
        timers = [
            timeit.Timer(f"{ours})", globals=numpy),
            timeit.Timer(f"{ours}, out=y)", setup=f"y = {ours})", globals=numpy),
            timeit.Timer(f"{ours})", globals=tensors),
            timeit.Timer(theirs, globals=tensors),
        ]
        times = np.min(
            [[timer.timeit(CALLS_A_ROUND) for timer in timers] for _ in range(rounds)], 0
        )
        figures = " | ".join(f"{1e6 * time / CALLS_A_ROUND:.1f}" for time in times)
        print(f"| `{ours})` | {figures} |")


if __name__ == "__main__":
    main()
