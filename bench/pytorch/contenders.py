"""The ways to run a network that `./dev bench pytorch` races."""

import fcntl
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch._inductor.config
from networks import NETWORKS, TEXT, TRAINING, Network

# One pass or training step. It returns what is compared with eager PyTorch's.
Call = Callable[[], Any]


@dataclass(frozen=True)
class Task:
    name: str
    threads: int
    cache: Path

    def network(self) -> Network:
        return NETWORKS[self.name]()


def call_of(network: Network, forward: Callable[..., Any]) -> Call:
    def infer() -> torch.Tensor:
        with torch.inference_mode():
            output = forward(**network.inputs)
        return output if isinstance(output, torch.Tensor) else output[0]

    labels = network.labels
    if labels is None:
        return infer

    optimizer = torch.optim.SGD(network.model.parameters(), lr=1e-3, momentum=0.9)

    def train() -> torch.Tensor | None:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(forward(**network.inputs), labels)
        torch.autograd.backward(loss)
        optimizer.step()
        # The first layer's gradient depends on all others.
        return next(network.model.parameters()).grad

    return train


def eager(task: Task) -> Call:
    network = task.network()
    return call_of(network, network.model)


def eager_channels_last(task: Task) -> Call:
    network = task.network().channels_last()
    return call_of(network, network.model)


def inductor(task: Task) -> Call:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(task.cache / "inductor")
    # Freezing folds and packs the weights; the C++ wrapper takes Python out of the pass.
    settings = torch._inductor.config
    settings.freezing = settings.cpp_wrapper = True
    settings.compile_threads = 1
    network = task.network().channels_last()
    return call_of(network, torch.compile(network.model))


def lanewise(task: Task) -> Call:
    network = task.network().channels_last() if task.name in TRAINING else task.network()
    return call_of(network, torch.compile(network.model, backend="lanewise"))


def exported(task: Task) -> Path:
    """The network as an ONNX file of fixed shapes, with its inputs beside it."""
    folder = task.cache / f"{task.name}-torch-{torch.__version__}"
    folder.mkdir(exist_ok=True)
    # Two contenders ask at once.
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "inputs.npz").exists():
            network = task.network()
            inputs = network.inputs
            torch.onnx.export(
                network.model, (), folder / "model.onnx", kwargs=inputs, verbose=False
            )
            arrays: dict[str, Any] = {name: x.numpy() for name, x in inputs.items()}
            np.savez(folder / "inputs.npz", **arrays)
    return folder


def onnxruntime(task: Task) -> Call:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = task.threads
    folder = exported(task)
    session = ort.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])
    inputs = dict(np.load(folder / "inputs.npz"))
    return lambda: session.run(None, inputs)[0]


def openvino(task: Task) -> Call:
    # Without this package, the import reports nothing to its makers.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino as ov

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": task.threads,
    }
    folder = exported(task)
    request = ov.Core().compile_model(folder / "model.onnx", "CPU", settings).create_infer_request()
    inputs = dict(np.load(folder / "inputs.npz"))
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)[0]


def variants(contender: str, network: str) -> Sequence[Callable[[Task], Call]]:
    """A contender's time is the best of these. With none, it sits this network out."""
    if network in TRAINING:
        return {"lanewise": [lanewise], "eager": [eager_channels_last]}.get(contender, [])
    if contender == "eager":
        return [eager] if network in TEXT else [eager, eager_channels_last]
    return [way for way in (lanewise, inductor, onnxruntime, openvino) if way.__name__ == contender]
