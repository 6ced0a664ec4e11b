"""Random graphs against eager PyTorch. LANEWISE_TEST_SCALE and LANEWISE_TEST_SEED choose them."""

import os

import pytest
from comparison import check_inference, check_training, compiled
from random_graphs import RandomGraph


def seeds(usual):
    if seed := os.environ.get("LANEWISE_TEST_SEED"):
        return [int(seed)]
    return range(max(1, round(usual * float(os.environ.get("LANEWISE_TEST_SCALE", "1")))))


@pytest.mark.parametrize("seed", seeds(8))
def test_inference(seed):
    graph = RandomGraph(seed, steps=20, in_place=seed % 2 == 1)
    print(graph.source)
    ours, eager = compiled(graph.model()), graph.model()
    for _ in range(2):
        check_inference(ours, eager, *graph.inputs())


@pytest.mark.parametrize("seed", seeds(1))
def test_changing_batch(seed):
    graph = RandomGraph(1_000_000 + seed)
    print(graph.source)
    ours, eager = compiled(graph.model(), dynamic=True), graph.model()
    for more_rows in 0, 2, 6:
        inputs = graph.inputs(more_rows)
        try:
            graph.model()(*inputs)
        except RuntimeError:
            assert more_rows, "only a larger batch may not fit the weights"
            return
        check_inference(ours, eager, *inputs)


@pytest.mark.parametrize("seed", seeds(4))
def test_training(seed):
    graph = RandomGraph(2_000_000 + seed)
    print(graph.source)
    check_training(compiled(graph.model()), graph.model(), *graph.inputs())
