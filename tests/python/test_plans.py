"""Tensors, plans and packed weights as objects, and the package's stub and docstrings."""

import dataclasses
import inspect
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import lanewise as lw
from lanewise import Tensor, ops, steps

GENERATOR = np.random.default_rng(0)
A = GENERATOR.integers(-9, 9, (5, 32)).astype(np.float32)
B = GENERATOR.integers(-8, 8, (32, 6)).astype(np.float32)
BIAS = np.arange(6, dtype=np.float32)
LINEAR = ops.Matmul(
    src=Tensor.of(A),
    weights=Tensor.of(B),
    epilogue=[steps.bias(), steps.relu()],
    constant_weights=True,
)


def test_descriptions_are_values():
    tensor = Tensor(np.float16, [2, 1, 3], (1, 7, 2))
    assert (tensor.dtype, tensor.shape, tensor.strides) == ("float16", (2, 1, 3), (1, 0, 2))
    assert tensor.nbytes == 12
    assert len({tensor, Tensor(torch.float16, (2, 1, 3), (1, 0, 2)), eval(repr(tensor))}) == 1
    assert tensor != Tensor("float16", (2, 1, 3))
    assert Tensor.of(lw.empty(tensor)) == Tensor.of(lw.empty(tensor, torch.ones(1))) == tensor
    gaps = Tensor("int32", (2, 3), (10, 2))
    assert Tensor.of(lw.empty(gaps)) == gaps
    assert len({LINEAR, pickle.loads(pickle.dumps(LINEAR))}) == 1


def test_packed_weights_serve_other_sizes():
    plan = lw.plan(LINEAR)
    packed = plan.pack(B)
    assert {packed.format} == {plan.weights_format}
    assert packed.nbytes >= B.nbytes
    assert plan.strategy in plan.explain()
    assert [each.role for each in plan.parameters] == ["dst", "src", "weights", "operands"]
    for a in (A, A[:1], np.tile(A, (9, 1))):
        plan = lw.plan(dataclasses.replace(LINEAR, src=Tensor.of(a)), weights_format=packed.format)
        for weights in (B, packed):
            y = lw.empty(plan.dst)
            plan.run(src=a, weights=weights, dst=y, operands=[BIAS])
            np.testing.assert_array_equal(y, np.maximum(a @ B + BIAS, 0))


def test_weights_of_four_bits():
    scales = np.array([[0.5], [2]], np.float32).repeat(6, 1)
    nibbles = B.astype(np.int8).view(np.uint8).ravel() & 15
    quantization = ops.Quantization(Tensor.of(scales))
    weights = Tensor("int4", B.shape)
    plan = lw.plan(ops.Matmul(src=Tensor.of(A), weights=weights, weights_quantization=quantization))
    y = lw.empty(plan.dst)
    packed = plan.pack(nibbles[::2] | nibbles[1::2] << 4)
    plan.run(src=A, weights=packed, weights_scales=scales, dst=y)
    np.testing.assert_array_equal(y, A @ (B * scales.repeat(16, 0)))
    with pytest.raises(ValueError, match="uint8 array of 96 bytes"):
        plan.pack(nibbles)


def test_the_arrays_of_the_description_fit_the_plan():
    """Vectors, broadcast inputs and scales too, whatever the operator makes of them."""
    row, scale, mask = A[0], np.float32(2), A[:, :5] > 0
    of = Tensor.of
    calls = [
        (ops.Matmul, {"src": row, "weights": row}, {}),
        (ops.Matmul, {"src": A[None], "weights": np.stack([B, B])}, {}),
        (ops.Attention, {"query": np.stack([A, A]), "key": A, "value": A, "mask": mask}, {}),
        (ops.Select, {"mask": row > 0, "src": A[:, :1], "other": row}, {}),
        (ops.Prelu, {"src": A, "weights": row}, {}),
        (ops.LayerNormalization, {"src": A, "weights": row, "bias": row}, {}),
        (ops.BatchNormalization, {"src": A[..., None], "bias": row}, {"statistics": "computed"}),
    ]
    for op, arrays, fields in calls:
        plan = lw.plan(op(**{name: of(array) for name, array in arrays.items()}, **fields))
        plan.run(**arrays, dst=lw.empty(plan.dst))

    y = np.empty_like(A)
    lw.plan(ops.Sum(sources=[of(row), of(A)])).run(sources=[row, A], dst=y)
    np.testing.assert_array_equal(y, row + A)
    lw.plan(ops.Elementwise(src=of(row), epilogue=[steps.add(of(A))])).run(
        src=row, operands=[A], dst=y
    )
    np.testing.assert_array_equal(y, row + A)
    for scales in (scale, row, A[:, :1], A[:1, :2]):
        plan = lw.plan(ops.Reorder(src=of(A), src_quantization=ops.Quantization(of(scales))))
        plan.run(src=A, src_scales=scales, dst=y)
    np.testing.assert_array_equal(y, A * scales.repeat(16))


@pytest.mark.parametrize(
    ("error", "message", "change"),
    [
        (TypeError, "needs src", {"src": None}),
        (TypeError, "takes no mask", {"mask": A}),
        (TypeError, "'source' is no role", {"source": A}),
        (TypeError, "list of 1", {"operands": [BIAS, BIAS]}),
        (TypeError, "plan for its type", {"src": A.astype(np.float16)}),
        (ValueError, "plan for its layout", {"src": A[:4]}),
        (ValueError, "plan for its layout", {"src": A[::-1]}),
        (ValueError, "plan for its layout", {"operands": [BIAS[:5]]}),
        (ValueError, "plan for its layout", {"operands": [BIAS[:1]]}),
    ],
)
def test_a_run_refuses_what_does_not_fit(error, message, change):
    y = np.zeros((5, 6), np.float32)
    with pytest.raises(error, match=message):
        lw.plan(LINEAR).run(**{"src": A, "weights": B, "dst": y, "operands": [BIAS]} | change)
    assert not y.any()


@pytest.mark.parametrize(
    ("error", "message", "op"),
    [
        (TypeError, "no operator", "matmul"),
        (TypeError, "Matmul has no SrcGradient", ops.SrcGradient(LINEAR)),
        (TypeError, "Tensor.of", dataclasses.replace(LINEAR, src=BIAS)),
        (TypeError, "lanewise.Step", dataclasses.replace(LINEAR, epilogue=["relu"])),
        (TypeError, "dst is float64", dataclasses.replace(LINEAR, dst=float)),
        (lw.InvalidArgumentError, "'allow_bf16'", dataclasses.replace(LINEAR, math="fast")),
    ],
)
def test_planning_refuses(error, message, op):
    with pytest.raises(error, match=message):
        lw.plan(op)


def test_a_plan_for_another_cpu_is_only_explained():
    op = ops.Softmax(src=Tensor.of(A))
    plan = lw.plan(op, target="avx2" if lw.plan(op).target[:3] in ("neo", "sve") else "neon")
    assert plan.target in plan.explain()
    with pytest.raises(lw.UnsupportedError, match="cannot run"):
        plan.run(src=A, dst=np.empty_like(A))


@pytest.mark.parametrize("module", [lw, lw.grad, ops, steps])
def test_all_that_is_public_is_listed_and_has_a_docstring(module):
    for name in module.__all__:
        assert getattr(module, name).__doc__, name
    for name, member in inspect.getmembers(module, callable):
        assert name in module.__all__ or name[0] == "_" or member.__module__ != module.__name__


def test_the_package_shows_only_public_names():
    assert set(dir(lw)) == {*lw.__all__, "__version__"}
    assert repr(lw.UnsupportedError) == "<class 'lanewise.UnsupportedError'>"
    assert type(pickle.loads(pickle.dumps(lw.Error("a message")))) is lw.Error


def test_the_stub_is_that_of_the_module(tmp_path):
    fresh = tmp_path / "_core.pyi"
    command = [sys.executable, "-m", "nanobind.stubgen", "-q", "-m", "lanewise._core", "-o", fresh]
    subprocess.run(command, check=True)
    stub = Path(lw.__file__).resolve().with_name("_core.pyi")
    assert stub.read_text() == fresh.read_text(), f"cp {fresh} {stub}"
