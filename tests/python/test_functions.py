"""Each function and gradient beside PyTorch's in float64, on arrays in several layouts."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F  # noqa: N812

import lanewise as lw
from lanewise import steps

IMAGE = (2, 4, 7, 6)
VECTOR = (4,)


def layouts(array):
    """The same values: row-major, column-major, and read-only and reversed with gaps."""
    yield array
    yield array.T.copy().T
    every_other = (..., *(slice(None, None, -2),) * array.ndim)
    view = np.full([2 * size for size in array.shape], np.nan, array.dtype)[every_other]
    view[...] = array
    view.flags.writeable = False
    yield view


def draw(shapes):
    generator = np.random.default_rng(0)
    return [np.asarray(generator.standard_normal(shape, np.float32)) for shape in shapes]


def exact(arrays):
    return [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in arrays]


def assert_close(actual, expected):
    expected = expected.detach().numpy()
    assert (actual.dtype, actual.shape) == (np.float32, expected.shape)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-5 * abs(expected).max(initial=0))


def case(name, shapes, reference, *arguments, **keywords):
    """lw.NAME(first array, *arguments, other arrays, **keywords) must give reference(*arrays)."""
    label = "-".join([name, *keywords, *(str(getattr(a, "kind", a)) for a in arguments)])
    return pytest.param(name, shapes, reference, arguments, keywords, id=label)


def like(name, shapes, reference, *arguments, **keywords):
    """A case whose reference takes the same arguments."""

    def called(x, *others):
        return reference(x, *arguments, *others, **keywords)

    return case(name, shapes, called, *arguments, **keywords)


DIFFERENTIABLE = [
    like("conv", [IMAGE, (6, 4, 3, 3)], F.conv2d),
    like("conv", [IMAGE, (6, 2, 3, 2)], F.conv2d, stride=(2, 1), padding=1, dilation=2, groups=2),
    like("conv", [IMAGE[1:], (6, 4, 3, 3)], F.conv2d, padding="same", dilation=[1, 2]),
    like("conv", [(2, 1, 9), (5, 1, 3)], F.conv1d, padding="valid"),
    like("conv", [(1, 2, 4, 5, 6), (3, 2, 2, 3, 1)], F.conv3d, padding=(1, 0, 2)),
    case(
        "conv",
        [IMAGE, (6, 4, 3, 3)],
        lambda x, w: F.conv2d(F.pad(x, (2, 2, 0, 1)), w),
        padding=[(0, 1), 2],
    ),
    case(
        "conv",
        [IMAGE, (6, 4, 2, 4)],
        lambda x, w: F.conv2d(F.pad(x, (1, 2, 0, 1)), w),
        padding="same",
    ),
    like("conv_transpose", [IMAGE, (4, 3, 3, 3)], F.conv_transpose2d, stride=2, output_padding=1),
    like("conv_transpose", [IMAGE[1:], (4, 3, 3, 2)], F.conv_transpose2d, padding=1, groups=2),
    like("max_pool", [IMAGE], F.max_pool2d, 2),
    like("max_pool", [IMAGE[1:]], F.max_pool2d, (3, 2), stride=2, padding=1, ceil_mode=True),
    like("max_pool", [IMAGE[1:]], F.max_pool1d, 2, dilation=2),
    like("avg_pool", [IMAGE], F.avg_pool2d, 3, padding=1),
    like("avg_pool", [IMAGE], F.avg_pool2d, 3, stride=2, padding=1, count_include_pad=False),
    like("avg_pool", [IMAGE], F.avg_pool2d, 4, ceil_mode=True),
    like("adaptive_max_pool", [IMAGE], F.adaptive_max_pool2d, (3, 4)),
    like("adaptive_avg_pool", [IMAGE], F.adaptive_avg_pool2d, 1),
    like("interpolate", [IMAGE], F.interpolate, scale_factor=2),
    like("interpolate", [IMAGE], F.interpolate, (9, 5), mode="nearest-exact"),
    like("interpolate", [IMAGE], F.interpolate, 9, mode="bilinear", align_corners=True),
    like("local_response_norm", [IMAGE], F.local_response_norm, 2, alpha=0.5),
    like("channel_shuffle", [(2, 6, 3, 3)], F.channel_shuffle, 2),
    like("prelu", [(2, 4, 4, 4), VECTOR], F.prelu),
    like("group_norm", [IMAGE, VECTOR, VECTOR], F.group_norm, 2, eps=0.1),
    case("layer_norm", [IMAGE], lambda x: F.layer_norm(x, (6,))),
    case(
        "layer_norm",
        [IMAGE, (7, 6), (7, 6)],
        lambda x, w, b: F.layer_norm(x, (7, 6), w, b),
        axis=2,
    ),
    case("rms_norm", [IMAGE, (6,)], lambda x, w: F.rms_norm(x, (6,), w, 2**-23)),
    case(
        "batch_norm",
        [IMAGE, VECTOR, VECTOR],
        lambda x, w, b: F.batch_norm(x, None, None, w, b, training=True),
        None,
        None,
    ),
    like("softmax", [IMAGE], F.softmax, 1),
    like("log_softmax", [IMAGE], F.log_softmax, -1),
    case("elementwise", [IMAGE], F.gelu, steps.gelu()),
]
FORWARD = [
    like("conv", [IMAGE, (6, 4, 3, 3), (6,)], F.conv2d),
    like("conv", [(0, 4, 7, 6), (6, 4, 3, 3), (6,)], F.conv2d),
    like("conv_transpose", [IMAGE, (4, 3, 3, 3), (3,)], F.conv_transpose2d),
    like("matmul", [(2, 1, 5, 7), (3, 7, 4)], torch.matmul),
    like("matmul", [(7,), (7,)], torch.matmul),
    like("matmul", [(3, 0), (0, 2)], torch.matmul),
    like("attention", [IMAGE, (2, 4, 5, 6), (2, 4, 5, 3), (7, 5)], F.scaled_dot_product_attention),
    case(
        "attention",
        [IMAGE, (2, 2, 5, 6), (2, 2, 5, 3)],
        lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True, scale=2, enable_gqa=True),
        causal=True,
        scale=2,
    ),
    case("softmax", [IMAGE], lambda x: x.softmax(-1)),
    case("reduce", [IMAGE], torch.sum, "sum"),
    case("reduce", [IMAGE], lambda x: x.norm(3, (0, 2), True), "norm", (0, 2), keepdims=True, p=3),
    like("reorder", [IMAGE], torch.clone),
    like("reorder", [()], torch.clone),
]


@pytest.mark.parametrize(
    ("name", "shapes", "reference", "arguments", "keywords"), DIFFERENTIABLE + FORWARD
)
def test_function(name, shapes, reference, arguments, keywords):
    arrays = draw(shapes)
    expected = reference(*exact(arrays))
    function = getattr(lw, name)
    assert function(arrays[0], *arguments, *arrays[1:], **keywords).flags.c_contiguous
    for x, *others in zip(*map(layouts, arrays), strict=True):
        assert_close(function(x, *arguments, *others, **keywords), expected)
    for out in layouts(np.full(expected.shape, np.nan, np.float32)):
        out.flags.writeable = True
        assert function(x, *arguments, *others, **keywords, out=out) is out
        assert_close(out, expected)


@pytest.mark.parametrize(("name", "shapes", "reference", "arguments", "keywords"), DIFFERENTIABLE)
def test_gradient(name, shapes, reference, arguments, keywords):
    arrays = draw(shapes)
    inputs = exact(arrays)
    y = reference(*inputs)
    if "softmax" in name:
        arrays = [y.detach().float().numpy()]
    dense = np.random.default_rng(1).standard_normal(y.shape, np.float32)
    gradients = [*[*layouts(dense)][::2], np.broadcast_to(dense[:1], dense.shape)]
    for dy, x, *others in zip(gradients, *map(layouts, arrays), strict=True):
        expected = torch.autograd.grad(
            y, inputs, torch.tensor(dy.copy()).double(), retain_graph=True
        )
        call = (dy, x, *arguments, *others)
        actual = getattr(lw.grad, name)(*call, **keywords)
        if "conv" in name:
            actual = (actual, getattr(lw.grad, f"{name}_weights")(*call, **keywords))
        actual = [a for a in actual if a is not None] if isinstance(actual, tuple) else [actual]
        for ours, theirs in zip(actual, expected, strict=True):
            assert_close(ours, theirs)
    out = np.empty(x.shape[::-1], np.float32).T
    getattr(lw.grad, name)(*call, **keywords, out=out)
    assert_close(out, expected[0])


def test_batch_norm_with_statistics_in_any_layout():
    x, mean, variance, dy = draw([IMAGE, VECTOR, VECTOR, IMAGE])
    variance = abs(variance)
    (source,) = exact([x])
    y = F.batch_norm(source, torch.tensor(mean).double(), torch.tensor(variance).double())
    (dx,) = torch.autograd.grad(y, source, torch.tensor(dy).double())
    for statistics in zip(layouts(mean), layouts(variance), strict=True):
        assert_close(lw.batch_norm(x, *statistics), y)
        gradient, *absent = lw.grad.batch_norm(dy, x, *statistics)
        assert_close(gradient, dx)
        assert absent == [None, None]


def test_functions_of_several_arrays():
    a, b, row = draw([(3, 4), (3, 4), VECTOR])
    np.testing.assert_array_equal(lw.concat([a, b[::-1], a], 1), np.hstack([a, b[::-1], a]))
    np.testing.assert_array_equal(lw.where(a > 0, b, row), np.where(a > 0, b, row))
    np.testing.assert_array_equal(lw.weighted_sum([a, row], [2, -1]), 2 * a - row)
    chain = steps.subtract(row), steps.relu(), steps.multiply(b)
    np.testing.assert_array_equal(lw.elementwise(a, *chain), np.maximum(a - row, 0) * b)


UNARY = {
    steps.relu(): F.relu,
    steps.leaky_relu(): F.leaky_relu,
    steps.clip(-1, math.inf): lambda x: x.clamp(-1),
    steps.linear(2, 3): lambda x: 2 * x + 3,
    steps.elu(): F.elu,
    steps.gelu(): F.gelu,
    steps.gelu_tanh(): lambda x: F.gelu(x, approximate="tanh"),
    steps.silu(): F.silu,
    steps.hard_sigmoid(): F.hardsigmoid,
    steps.hard_swish(): F.hardswish,
    steps.mish(): F.mish,
    steps.softplus(): F.softplus,
    steps.pow(3): lambda x: x**3,
} | {
    getattr(steps, name)(): getattr(torch, name)
    for name in ("sigmoid", "tanh", "exp", "log", "sqrt", "square", "abs", "round")
}
BINARY = ["add", "subtract", "multiply", "divide", "minimum", "maximum"]
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]


def test_each_step_is_the_one_that_it_names():
    x = np.linspace(-4, 4, 33, dtype=np.float32)
    y = np.full_like(x, 0.5)
    for step, reference in UNARY.items():
        expected = reference(torch.tensor(x).double())
        np.testing.assert_allclose(lw.elementwise(x, step), expected, 1e-5, 1e-7, err_msg=step.kind)
    for name in BINARY + COMPARISONS:
        step = getattr(steps, name if name in BINARY else f"is_{name}")(y)
        np.testing.assert_array_equal(lw.elementwise(x, step), getattr(np, name)(x, y), name)
    np.testing.assert_array_equal(lw.elementwise(x, steps.prelu(y)), np.maximum(x, x * y))


@pytest.mark.parametrize("first", [np.int8, np.uint8])
@pytest.mark.parametrize("second", [np.int8, np.uint8])
def test_integer_products_are_exact(first, second):
    generator = np.random.default_rng(0)
    a = generator.integers(100, 128, (3, 4000)).astype(first)
    b = generator.integers(100, 256, (4000, 5)).astype(second)
    bias = np.arange(5, dtype=np.int32) + 2**26
    expected = a.astype(np.int32) @ b.astype(np.int32)
    np.testing.assert_array_equal(lw.matmul(a, b), expected, strict=True)
    x, w = a[..., None], b.T[..., None]
    np.testing.assert_array_equal(lw.conv(x, w)[..., 0], expected, strict=True)
    np.testing.assert_array_equal(lw.conv(x, w, bias)[..., 0], expected + bias, strict=True)
