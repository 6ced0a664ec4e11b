"""DistributedDataParallel over Gloo, on this machine's loopback."""

import copy
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from comparison import assert_close, check_training, compiled
from torch import nn

EXAMPLE = Path(__file__).parents[3] / "examples" / "distributed.py"
STEPS = 10


@pytest.fixture(autouse=True)
def _loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


def test_two_processes_reach_the_weights_of_one(tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    subprocess.run(
        [*torchrun, EXAMPLE, f"--steps={STEPS}", f"--save={tmp_path}"],
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        check=True,
        timeout=600,
    )
    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in range(2))
    assert_close(first, second, tolerance=0)

    train = runpy.run_path(EXAMPLE)["train"]
    initial, alone = train(0).state_dict(), train(STEPS).state_dict()
    assert_close(first, alone)
    assert all((alone[name] - initial[name]).abs().max() > 1e-3 for name in initial)


def test_a_graph_that_is_split_at_the_gradients_buckets():
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        torch.manual_seed(0)
        model = nn.Sequential(
            nn.Conv2d(3, 96, 3), nn.Tanh(), nn.Conv2d(96, 320, 3), nn.Tanh(), nn.Conv2d(320, 96, 3)
        )
        replica = nn.parallel.DistributedDataParallel(copy.deepcopy(model), bucket_cap_mb=1)
        ours = compiled(replica)
        for _ in range(2):
            check_training(ours, model, torch.randn(2, 3, 8, 8))
    finally:
        dist.destroy_process_group()
