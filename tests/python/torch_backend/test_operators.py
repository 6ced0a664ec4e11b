"""Each rule and pattern of the back end beside eager PyTorch, and that it is really taken."""

import math
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from comparison import assert_close, assert_same
from torch import nn

import lanewise.torch
from lanewise.torch._compiler import compile_captured
from lanewise.torch._explain import summarize


def compiled(function, weights=None, dynamic=False):
    """The compiled function, and one that explains all that has been compiled for it."""
    graphs = []

    def backend(module, inputs):
        return compile_captured(module, inputs, weights, graphs.append)

    return torch.compile(function, backend=backend, dynamic=dynamic), lambda: summarize(graphs)


def check(function, *shapes, left=(), gradients=False, dynamic=False):
    inputs = [torch.randn(shape, requires_grad=gradients) for shape in shapes]
    ours, explain = compiled(function, dynamic=dynamic)
    with torch.set_grad_enabled(gradients):
        actual, expected = ours(*inputs), function(*inputs)
    assert_same(actual, expected)
    if gradients:
        seeds = [torch.randn_like(each) for each in expected]
        assert_close(*(torch.autograd.grad(y, inputs, seeds) for y in (actual, expected)))
    assert {name for name, _ in explain().left} == set(left)
    return explain()


def test_element_wise_operators():
    def function(x, y):
        positive = x.abs() + 0.5
        unary = [F.relu, F.leaky_relu, F.relu6, F.elu, F.selu, F.gelu, F.silu, F.hardsigmoid]
        unary += [F.hardswish, F.mish, F.softplus, torch.sigmoid, torch.tanh, torch.exp, torch.neg]
        return [
            *(f(x) for f in unary),
            *(f(positive) for f in (torch.log, torch.sqrt, torch.rsqrt, torch.reciprocal)),
            *(x**2, x**3, positive**1.7, x * x, x / 3, 2 - x, x - y, y - x, y / positive),
            *(x.clamp(min=0.2), x.clamp(max=0.2), x.clamp(1, -1), F.gelu(x, approximate="tanh")),
            *(x.add(y, alpha=3), x.sub(y, alpha=3), x.minimum(y), x.maximum(y), F.prelu(x, y[:5])),
            *(x.bfloat16().float() * 2, x.transpose(0, 2).contiguous()),
        ]

    check(function, (3, 5, 7), (7,))


def test_gradients_of_activations():
    unary = [F.relu, F.leaky_relu, F.relu6, F.gelu, F.silu, F.hardsigmoid, F.hardswish, F.mish]
    unary += [torch.sigmoid, torch.tanh, lambda x: x.softmax(1), lambda x: x.log_softmax(-1)]
    check(lambda x: [f(x * 3) for f in unary], (3, 5, 7), gradients=True)


def test_gradients_may_be_broadcast():
    def function(x, w):
        y = F.conv2d(x, w), F.max_pool2d(x, 2), F.group_norm(x, 1), x.tanh(), x.softmax(0)
        y += (F.gelu(x[:1].expand(3, -1, -1, -1)),)
        return [each.sum(1) for each in y]

    check(function, (2, 3, 6, 6), (4, 3, 3, 3), gradients=True, left=["slice_backward"])


@pytest.mark.parametrize("dynamic", [False, True])
def test_views_are_read_in_place(dynamic):
    def function(x, w):
        y = F.conv2d(x, w)
        first, second = y.chunk(2, 1)
        parts = [y.flatten(1), y.flatten(2), y[:, 1:5:2, -3:], y[-1], y.permute(3, 1, 0, 2), second]
        parts += [y.unbind(2)[1], y.split([1, 5], 1)[1], y[:, :1].expand(-1, 4, -1, -1), first.mT]
        return [part.tanh() for part in parts]

    assert check(function, (2, 3, 8, 9), (6, 3, 3, 3), dynamic=dynamic).segments == 1


def test_convolutions_and_their_gradients():
    def function(x, w, b):
        return [
            F.conv2d(x, w, b, stride=2, padding=1, groups=2).relu(),
            F.conv1d(x[:, :3, 0], w[:, :, 0], dilation=2),
            F.conv3d(x[:, :3, None], w[:, :, None], b),
            F.conv_transpose2d(x, w, stride=2, output_padding=1),
            F.conv2d(x[:, 3:], w.detach(), b),
        ]

    check(
        function,
        (2, 6, 9, 8),
        (6, 3, 3, 3),
        (6,),
        gradients=True,
        left=["slice_backward", "select_backward"],
    )


def test_products_and_their_gradients():
    def function(x, w, b):
        return [
            F.linear(x, w, b).tanh() + x[..., :1],
            x @ x.mT,
            torch.addmm(b, x[0], w.T, alpha=2),
            torch.baddbmm(x, x @ w.T, w.expand(2, -1, -1), beta=0),
        ]

    check(
        function,
        (2, 5, 7),
        (4, 7),
        (4,),
        gradients=True,
        left=["slice_backward", "select_backward"],
    )


def test_windows_and_their_gradients():
    def function(x):
        return [
            F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
            F.max_pool3d(x[:, None], 2),
            F.avg_pool2d(x, 3, 2, 1),
            F.avg_pool2d(x, (2, 3), padding=1, ceil_mode=True, count_include_pad=False),
            F.adaptive_avg_pool2d(x, (4, 5)),
            F.interpolate(x, scale_factor=2),
            F.interpolate(x, scale_factor=1.7, mode="bilinear"),
            F.interpolate(x, size=(5, 13), mode="bilinear", align_corners=True),
        ]

    check(function, (2, 5, 9, 10), gradients=True)


def test_reductions_joins_and_selections():
    def function(x, y):
        return [
            *(x.sum(), x.mean((0, 2)), x.amax(1, keepdim=True), x.amin(-1), x.sum(1) * 2),
            *(torch.cat([x, y.expand(2, 5, 7), x], 0), F.pad(x, (2, -1, 0, 3), value=1.5)),
            *(F.pad(x, (-2, 1, -1, -1)), torch.where(y > 0, x, y), x.masked_fill(y > 0, -2)),
        ]

    check(function, (3, 5, 7), (7,), left=["gt"])


def test_normalizations_and_their_gradients():
    def function(x, w, b):
        mean, variance = torch.full((6,), 0.5), torch.full((6,), 2.0)
        return [
            F.layer_norm(x, (6,), w, b),
            F.layer_norm(x, (5, 6)).relu(),
            F.group_norm(x, 3, w, b),
            F.batch_norm(x, mean, variance, w, b),
            F.batch_norm(x, None, None, w, b, training=True),
        ]

    check(function, (3, 6, 5, 6), (6,), (6,), gradients=True, left=["full"])


def test_training_updates_the_running_statistics():
    models = [nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU()) for _ in range(2)]
    models[1].load_state_dict(models[0].state_dict())
    ours, explain = compiled(models[0])
    for _ in range(2):
        x = torch.randn(2, 3, 5, 5)
        assert_same([ours(x)], [models[1](x)])
    assert_same(models[0].buffers(), models[1].buffers())
    assert explain().fused == ("convolution", "native_batch_norm_legit_functional + relu")


def test_a_residual_block_is_two_operations():
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.first = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU())
            self.second = nn.Sequential(nn.ConvTranspose2d(8, 8, 1, bias=False), nn.BatchNorm2d(8))

        def forward(self, x):
            return [(self.second(self.first(x)) + x).relu()]

    block = Block().eval()
    for tensor in block.state_dict().values():
        tensor.copy_(torch.rand(tensor.shape) + 0.1)
    found = check(block, (2, 8, 6, 6))
    assert found.fused == (
        "convolution + batch_norm + relu",
        "convolution + batch_norm + add + relu",
    )


def test_formulas_are_found():
    def function(x, w):
        y = [F.linear(x, w * i) for i in range(1, 6)]
        inner = math.sqrt(2 / math.pi) * (y[0] + 0.044715 * y[0] ** 3)
        return [
            0.5 * y[0] * (1 + inner.tanh()),
            y[1] * 0.5 * (1 + (y[1] / math.sqrt(2)).erf()),
            y[2].sigmoid() * y[2],
            y[3] * (1.702 * y[3]).sigmoid(),
            w[:, 0] * (y[4] * (y[4].pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt()),
        ]

    fused = check(function, (2, 5, 7), (4, 7)).fused
    assert {"mm + gelu_tanh", "mm + gelu", "mm + silu", "rms_norm + mul"} <= set(fused)
    assert "mul + sigmoid + mul" in fused


@pytest.mark.parametrize("dynamic", [False, True])
def test_attention_is_found(dynamic):
    def function(x, y, mask):
        q, k, v = x.transpose(1, 2), y.transpose(1, 2), y.transpose(1, 2) * 2
        return [
            F.scaled_dot_product_attention(q, k, v, mask, scale=0.3),
            F.scaled_dot_product_attention(q, k[:, :1], v[:, :1], is_causal=True, enable_gqa=True),
            (q @ k.mT / 3 + mask).softmax(-1) @ v,
            (q[0] @ k[1].mT).masked_fill(mask > 1, -math.inf).softmax(-1) @ v[0],
        ]

    shapes = (2, 5, 3, 8), (2, 7, 3, 8), (5, 7)
    found = check(function, *shapes, left=["gt", "logical_not"], dynamic=dynamic)
    assert sum("attention" in name for name in found.fused) == 4


@pytest.mark.parametrize(("kind", "levels", "inputs"), [("int8", 254, 50), ("int4", 15, 96)])
def test_quantized_weights_err_by_half_a_step(kind, levels, inputs):
    layer = nn.Linear(inputs, 20).eval()
    ours, explain = compiled(layer, kind)
    with torch.no_grad():
        error = (ours(torch.eye(inputs)) - layer(torch.eye(inputs))).abs().max()
        half_step = layer.weight.abs().max() / levels
    assert half_step / 2 < error <= half_step * 1.01
    assert explain().fused == (f"addmm ({kind})",)


@pytest.mark.parametrize("training", [False, True])
def test_weights_may_be_unaligned(training):
    model = nn.Sequential(nn.Linear(5, 6), nn.LayerNorm(6))
    for parameter in model.parameters():
        raw = bytearray(b"0" + parameter.detach().numpy().tobytes())
        parameter.data = torch.frombuffer(raw, dtype=torch.float32, offset=1).view(parameter.shape)
        assert parameter.data_ptr() % 4
    x = torch.randn(3, 5)
    with torch.set_grad_enabled(training):
        assert_same([compiled(model)[0](x)], [model(x)])


def test_a_fused_optimizer_may_change_a_few_rows():
    layer, x = nn.Linear(256, 256, bias=False), torch.randn(2, 256)
    ours, _ = compiled(layer)
    layer.weight.grad = torch.zeros(256, 256)
    layer.weight.grad[3:9] = 1
    with torch.no_grad():
        ours(x)
        torch.optim.SGD(layer.parameters(), lr=0.5, fused=True).step()
        assert_same([ours(x)], [layer(x)])


def test_a_long_buffer_from_inference_mode_may_change_in_part():
    with torch.inference_mode():
        norm, x = nn.BatchNorm1d(16000, affine=False).eval(), torch.randn(2, 16000)
        ours, _ = compiled(lambda x: x + norm.running_mean * 2)
        ours(x)
        norm.running_mean[100:200] = 1
        assert_same([ours(x)], [x + norm.running_mean * 2])


def test_constants_of_two_types_are_kept_apart():
    ours, _ = compiled(lambda x: x * torch.arange(0.5, 8.5))
    expected = ours(torch.ones(8))
    torch.set_default_dtype(torch.bfloat16)
    try:
        assert_same([ours(torch.ones(8, dtype=torch.float32))], [expected])
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_formula_that_is_silu_only_near_0_stays():
    check(lambda x: [(y := x * 50) * (y.sigmoid() * (y * -1 + 30).sigmoid())], (40,))


def test_interpolate_under_a_transform():
    gradient = torch.func.grad(lambda x: F.interpolate(x, scale_factor=2.0).square().sum())
    x = torch.randn(1, 2, 3, 3)
    torch.testing.assert_close(compiled(gradient)[0](x), gradient(x))


def test_a_frozen_layer_on_a_strided_input_is_quantized():
    layer, x = nn.Linear(64, 8).requires_grad_(False), torch.randn(3, 2, 64).transpose(0, 1)
    ours, explain = compiled(layer, "int8")
    bound = x.abs().sum(-1).max() * layer.weight.abs().max() / 254
    assert 0 < (ours(x) - layer(x)).abs().max() <= bound
    assert explain().fused == ("bmm (int8) + add",)


def test_a_forked_child_uses_the_threads_that_pytorch_has():
    script = """if True:
        import os, torch, lanewise
        from lanewise.torch._threads import executor
        if os.fork() == 0:
            torch.set_num_threads(3)
            x = lanewise.Tensor("float32", (512, 512))
            plan = lanewise.plan(lanewise.ops.Matmul(src=x, weights=x))
            weights = torch.empty(512, 512)
            before = set(os.listdir("/proc/self/task"))
            lanewise._core.pack_at(plan, weights.data_ptr(), executor())
            os._exit(len(set(os.listdir("/proc/self/task")) - before) < 2)
        assert os.wait()[1] == 0
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_explain_tells_what_is_left_and_why():
    model = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.LogSigmoid(), nn.Linear(4, 2)).eval()
    found = lanewise.torch.explain(model, torch.randn(3, 4))
    assert found.fused == ("addmm + relu", "addmm")
    assert "log_sigmoid_forward: Lanewise has no such operator" in str(found)
    wide = lanewise.torch.explain(model.double(), torch.randn(3, 4).double())
    assert ("addmm", "it works on torch.float64") in wide.left
    assert lanewise.torch.explain(model.float().train(), torch.randn(3, 4)).graphs == 2


def test_a_call_that_the_library_refuses_goes_to_pytorch():
    x = torch.randn((2,) * 13)
    with pytest.warns(RuntimeWarning, match="lanewise: PyTorch runs this call, since .* rank"):
        assert torch.equal(compiled(torch.relu)[0](x), x.relu())


def test_wrong_options_are_named():
    with pytest.raises(ValueError, match="no option 'weight'"):
        lanewise.torch.explain(torch.relu, torch.ones(1), options={"weight": "int8"})
    with pytest.raises(ValueError, match="'weights' is 'int3'"):
        lanewise.torch.explain(torch.relu, torch.ones(1), options={"weights": "int3"})
