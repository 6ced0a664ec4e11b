"""Trains a small network through the torch.compile back end, on one process or on many.

    python examples/distributed.py
    torchrun --standalone --nproc-per-node 2 examples/distributed.py

Lanewise computes each process's gradients, and PyTorch's DistributedDataParallel averages them over
Gloo. The processes share each batch, so any number of them reach the same weights, to rounding.
"""

import argparse
import math
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

BATCH = 48
SIZE = 16
DIRECTIONS = 4


def network() -> nn.Module:
    # Batch normalisation would see only its own process's share of a batch.
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.GroupNorm(4, 16),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(32, DIRECTIONS),
    )


def stripes(step: int) -> tuple[torch.Tensor, torch.Tensor]:
    """A step's batch: noisy images of stripes, and the direction of each."""
    generator = torch.Generator().manual_seed(step)
    labels = torch.randint(DIRECTIONS, (BATCH,), generator=generator)
    angle = labels.view(-1, 1, 1, 1) * math.pi / DIRECTIONS
    phase = torch.rand(BATCH, 1, 1, 1, generator=generator) * math.tau
    column = torch.arange(SIZE)
    waves = torch.sin(column * angle.cos() + column[:, None] * angle.sin() + phase)
    return waves + torch.randn(waves.shape, generator=generator) / 2, labels


def train(steps: int) -> nn.Module:
    distributed = dist.is_initialized()
    rank, processes = (dist.get_rank(), dist.get_world_size()) if distributed else (0, 1)
    if BATCH % processes:
        raise SystemExit(f"{processes} processes cannot share a batch of {BATCH} evenly")

    torch.manual_seed(0)
    model = network()
    replica = nn.parallel.DistributedDataParallel(model) if distributed else model
    compiled = torch.compile(replica, backend="lanewise")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

    for step in range(1, steps + 1):
        images, labels = (whole.chunk(processes)[rank] for whole in stripes(step))
        loss = nn.functional.cross_entropy(compiled(images), labels)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        if rank == 0 and step % 5 == 0:
            print(f"step {step:3}: loss {loss.item():.4f}")
    return model


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--steps", type=int, default=30, help="30 by default")
    parser.add_argument("--save", type=Path, help="a folder for each process's weights")
    options = parser.parse_args()

    if dist.is_torchelastic_launched():
        dist.init_process_group("gloo")
    model = train(options.steps)
    if options.save:
        options.save.mkdir(parents=True, exist_ok=True)
        rank = dist.get_rank() if dist.is_initialized() else 0
        torch.save(model.state_dict(), options.save / f"rank{rank}.pt")
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
