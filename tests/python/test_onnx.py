"""The node tests of the onnx package, on the operators that Lanewise has."""

import importlib
import math

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node as node_tests

import lanewise as lw
from lanewise import Tensor, ops


def run(op, **arrays):
    plan = lw.plan(op)
    results = {each.role: lw.empty(each.tensor) for each in plan.parameters if each.written}
    plan.run(**arrays, **results)
    return list(results.values())


def split(totals, auto_pad):
    """Pairs of padding, with the odd one at the end for SAME_UPPER and otherwise in front."""
    pairs = [(total // 2, total - total // 2) for total in totals]
    return pairs if auto_pad == b"SAME_UPPER" else [pair[::-1] for pair in pairs]


def window(x, kernel, strides=None, dilations=None, pads=None, auto_pad=b"NOTSET"):
    axes = len(kernel)
    strides, dilations, pads = (
        strides or [1] * axes,
        dilations or [1] * axes,
        pads or [0] * 2 * axes,
    )
    padding = list(zip(pads[:axes], pads[axes:], strict=True))
    if auto_pad.startswith(b"SAME"):
        totals = [
            max((math.ceil(size / stride) - 1) * stride + (taps - 1) * gap + 1 - size, 0)
            for size, taps, stride, gap in zip(x.shape[2:], kernel, strides, dilations, strict=True)
        ]
        padding = split(totals, auto_pad)
    return {"stride": strides, "padding": padding, "dilation": dilations}


def for_plans(attributes):
    front, end = zip(*attributes["padding"], strict=True)
    return attributes | {"padding": front, "padding_end": end}


def conv(x, w, bias=None, *, kernel_shape=None, group=1, **rest):
    return [lw.conv(x, w, bias, groups=group, **window(x, w.shape[2:], **rest))]


def conv_transpose(x, w, bias=None, *, kernel_shape=None, group=1, auto_pad=b"NOTSET", **rest):
    shape, extra = rest.pop("output_shape", None), rest.pop("output_padding", 0)
    attributes = window(x, w.shape[2:], **rest) | {"groups": group, "output_padding": extra}
    if shape is None and auto_pad.startswith(b"SAME"):
        shape = np.multiply(x.shape[2:], attributes["stride"])
    if shape is not None:
        totals = np.subtract(lw.conv_transpose(x, w, **attributes).shape[2:], shape)
        attributes["padding"] = split(np.maximum(totals, 0).tolist(), auto_pad)
        attributes["output_padding"] = (extra + np.maximum(-totals, 0)).tolist()
    return [lw.conv_transpose(x, w, bias, **attributes)]


def max_pool(x, *, kernel_shape, ceil_mode=0, storage_order=0, **rest):
    attributes = window(x, kernel_shape, **rest) | {"ceil_mode": bool(ceil_mode)}
    op = ops.Pooling(src=Tensor.of(x), window=kernel_shape, indices="flat", **for_plans(attributes))
    _, places = run(op, src=x)
    space = x.shape[2:]
    places = np.ravel_multi_index(np.unravel_index(places, space), space, order="CF"[storage_order])
    images = np.arange(math.prod(x.shape[:2])).reshape(x.shape[:2] + (1,) * len(space))
    return [lw.max_pool(x, kernel_shape, **attributes), places + images * math.prod(space)]


def average_pool(x, *, kernel_shape, ceil_mode=0, count_include_pad=0, **rest):
    attributes = window(x, kernel_shape, **rest)
    if ceil_mode and count_include_pad and not {"pads", "auto_pad"} & rest.keys():
        # These cases count what hangs over the end as padding, unlike those with pads, and PyTorch.
        axes = x.shape[2:], kernel_shape, attributes["stride"], attributes["dilation"]
        attributes["padding"] = [
            (0, ((taps - 1) * gap + 1 - size) % stride)
            for size, taps, stride, gap in zip(*axes, strict=True)
        ]
    flags = {"ceil_mode": bool(ceil_mode), "count_include_pad": bool(count_include_pad)}
    return [lw.avg_pool(x, kernel_shape, **flags, **attributes)]


def integer_product(op, x, w, x_zero=None, w_zero=None, **fields):
    arrays = {"src": x, "weights": w}
    for name, zero in (("src", x_zero), ("weights", w_zero)):
        fields[name] = Tensor.of(arrays[name])
        if zero is not None:
            fields[f"{name}_quantization"] = ops.Quantization(zero_points=Tensor.of(zero))
            arrays[f"{name}_zero_points"] = zero
    return run(op(**fields), **arrays)


def conv_integer(x, w, x_zero=None, w_zero=None, *, kernel_shape=None, group=1, **rest):
    if w_zero is not None:
        w_zero = w_zero.reshape(-1, *(1,) * (w.ndim - 1))
    attributes = for_plans(window(x, w.shape[2:], **rest))
    return integer_product(ops.Convolution, x, w, x_zero, w_zero, groups=group, **attributes)


OPERATORS = {
    "AveragePool": average_pool,
    "Conv": conv,
    "ConvInteger": conv_integer,
    "ConvTranspose": conv_transpose,
    "LogSoftmax": lambda x, axis=-1: [lw.log_softmax(x, axis)],
    "MatMul": lambda a, b: [lw.matmul(a, b)],
    "MatMulInteger": lambda *arrays: integer_product(ops.Matmul, *arrays),
    "MaxPool": max_pool,
    "Softmax": lambda x, axis=-1: [lw.softmax(x, axis)],
}


def cases_of(operator):
    """Importing a module makes its cases. onnx's collector would take those of all operators."""
    importlib.import_module(f"{node_tests.__name__}.{operator.lower()}")
    return [
        case
        for case in node_tests._NodeTestCases
        if [node.op_type for node in case.model.graph.node] == [operator]
    ]


@pytest.mark.parametrize("operator", OPERATORS)
def test_node_cases(operator):
    cases = cases_of(operator)
    assert cases
    for case in cases:
        (node,) = case.model.graph.node
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        for inputs, outputs in case.data_sets:
            if inputs[0].dtype == np.float64:
                with pytest.raises(TypeError, match="float64"):
                    OPERATORS[operator](*inputs, **attributes)
                inputs, outputs = ([a.astype(np.float32) for a in x] for x in (inputs, outputs))
            results = OPERATORS[operator](*map(np.asarray, inputs), **attributes)
            for actual, expected in zip(results[: len(outputs)], outputs, strict=True):
                np.testing.assert_allclose(
                    actual, expected, case.rtol, case.atol, err_msg=case.name, strict=True
                )
