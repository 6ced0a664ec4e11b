"""Seeded random models of a few steps, written as Python source so that a failure can be read."""

import random
import re

import torch
from torch.nn import functional

SIZES = (1, 2, 3, 4, 5, 6, 8, 12, 16, 17)
MOST_ELEMENTS = 20_000

UNARY = (
    "F.relu({x})", "F.relu6({x})", "F.gelu({x})", "F.gelu({x}, approximate='tanh')", "F.silu({x})",
    "F.hardswish({x})", "F.hardsigmoid({x})", "F.leaky_relu({x}, 0.2)", "F.elu({x})", "F.mish({x})",
    "F.softplus({x})", "{x}.sigmoid()", "{x}.tanh()", "{x}.abs()", "-{x}", "{x} * 0.5", "{x} / 3",
    "1 - {x}", "{x} + 2", "{x} ** 2", "{x}.clamp(-0.7, 0.9)", "{x}.clamp(min=0.1)",
    "({x} * {x} + 1).rsqrt()", "({x}.abs() + 1).log()", "{x}.tanh().exp()", "{x} * {x}.sigmoid()",
    "{x}.double().cumsum(-1).float()", "{x}.sin()",
)  # fmt: skip
BINARY = (
    "{x} + {y}", "{x} + {y}", "{y} + {x}", "{x} - {y}", "{y} - {x}", "{x} * {y}", "{y} * {x}",
    "{x} / ({y}.abs() + 1)", "torch.add({x}, {y}, alpha=2)", "torch.sub({y}, {x}, alpha=0.5)",
    "torch.maximum({x}, {y})", "torch.where({y} > 0.3, {x}, {y})", "F.relu({x} + {y})",
)  # fmt: skip
VIEWS = (
    "{x}.transpose({d}, {e})", "{x}.movedim({d}, {e})", "{x}.unsqueeze({d})", "{x}.squeeze({d})",
    "{x}.flatten({d})", "{x}.flatten(0, {d})", "{x}.unflatten({d}, (2, -1))", "{x}.select({d}, -1)",
    "{x}.chunk(2, {d})[-1]", "{x}.split(2, {d})[0]", "{x}[..., 1:]", "{x}[:, ::2]", "{x}[:, 1:-1]",
    "{x}.unsqueeze(1).expand(-1, 3, *{x}.shape[1:])", "{x}.view_as({x})", "{x}.detach()",
    "{x}.contiguous()", "{x}.contiguous(memory_format=torch.channels_last)", "{x}.clone()",
    "{x}.transpose({d}, {e}).reshape({x}.shape)", "{x}.flip({d})", "F.pad({x}, (1, 2))",
)  # fmt: skip
ALONG_AXES = (
    "{x}.softmax({d})", "{x}.log_softmax({d})", "{x}.sum({d})", "{x}.mean({d}, keepdim=True)",
    "{x}.mean(({d}, {e}))", "{x}.amax({d}, keepdim=True)", "torch.cat([{x}, {x}.tanh()], {d})",
    "{x} @ {x}.mT / {x}.shape[-1]",
)  # fmt: skip
WINDOWS = (
    "F.max_pool2d({x}, 2)", "F.max_pool2d({x}, 3, 2, 1, ceil_mode=True)", "F.avg_pool2d({x}, 2)",
    "F.avg_pool2d({x}, 3, 1, 1, count_include_pad=False)", "F.adaptive_avg_pool2d({x}, 1)",
    "F.avg_pool2d({x}, 3, 2, 1, ceil_mode=True)", "F.adaptive_avg_pool2d({x}, (2, 3))",
    "F.interpolate({x}, scale_factor=2.0)", "F.interpolate({x}, scale_factor=1.5, mode='bilinear')",
)  # fmt: skip
IN_PLACE = ("{x}.relu_()", "{x}.add_(1)", "{x}[..., :1].mul_(2)")


class RandomGraph:
    """Each step is tried in eager PyTorch, and dropped if that refuses it."""

    def __init__(self, seed, *, steps=12, in_place=False):
        self.random = random.Random(seed)
        torch.manual_seed(seed)
        self.weights = torch.nn.Module()
        shape = [self.random.choice(SIZES) for _ in range(self.random.choice((2, 3, 3, 4, 4, 4)))]
        shape[0] = self.random.randint(1, 3)
        self.shape = shape
        self.orders = [self.order(len(shape)) for _ in range(2)]
        self.values = dict(zip(("v0", "v1"), self.inputs(), strict=True))
        self.lines = []

        kinds = [self.unary, self.binary, self.view, self.linear, self.convolution] * 2
        kinds += [self.along_axes, self.window, self.normalization, self.attention, self.join]
        kinds += [self.in_place] * in_place
        while len(self.lines) < steps:
            self.attempt(self.random.choice(kinds))

        # What nothing reads is an output, so that no step is dead. So is one value more.
        read = " ".join(line.partition("=")[2] for line in self.lines)
        outputs = [name for name in self.values if name not in re.findall(r"v\d+", read)]
        self.lines.append(f"return {', '.join([*outputs, self.any_value()])},")
        self.source = "def forward(self, v0, v1):\n    " + "\n    ".join(self.lines)

    def inputs(self, more_rows=0):
        shape = [self.shape[0] + more_rows, *self.shape[1:]]
        return [torch.empty_permuted(shape, order).normal_() for order in self.orders]

    def model(self):
        scope = {"torch": torch, "F": functional}
        exec(self.source, scope)
        model = type("Model", (torch.nn.Module,), {"forward": scope["forward"]})()
        for name, weight in self.weights.named_parameters():
            if f"self.{name}" in re.findall(r"self\.\w+", self.source):
                trained = not name.startswith("statistic")
                (model.register_parameter if trained else model.register_buffer)(
                    name, torch.nn.Parameter(weight.clone()) if trained else weight.detach().clone()
                )
        return model

    def order(self, rank):
        return self.random.sample(range(rank), rank) if self.chance(0.3) else [*range(rank)]

    def chance(self, probability):
        return self.random.random() < probability

    def any_value(self):
        return self.random.choice(list(self.values))

    def weight(self, *shape, scale=1.0, kind="weight"):
        name = f"{kind}{len(list(self.weights.parameters()))}"
        self.weights.register_parameter(name, torch.nn.Parameter(torch.randn(shape) * scale))
        return f"self.{name}"

    def bias(self, size):
        return self.weight(size) if self.chance(0.7) else None

    def attempt(self, kind):
        # Chains are what gets fused, so the newest value is the likeliest operand.
        x = list(self.values)[-1] if self.chance(0.7) else self.any_value()
        scope = {"torch": torch, "F": functional, "self": self.weights, **self.values}
        try:
            expression = kind(x, self.values[x].shape)
            with torch.no_grad():
                value = eval(expression, scope)
        except (RuntimeError, IndexError, ValueError):
            return
        if value.ndim and 0 < value.numel() <= MOST_ELEMENTS and value.abs().max() < 100:
            name = f"v{len(self.values)}"
            self.values[name] = value
            self.lines.append(f"{name} = {expression}  # {list(value.shape)}")

    def fill(self, templates, x, shape, y=None):
        d, e = (self.random.randrange(len(shape)) for _ in range(2))
        return self.random.choice(templates).format(x=x, y=y, d=d, e=e)

    def like(self, shape):
        return self.random.choice([name for name, y in self.values.items() if y.shape == shape])

    def unary(self, x, shape):
        return self.fill(UNARY, x, shape)

    def view(self, x, shape):
        return self.fill(VIEWS, x, shape)

    def along_axes(self, x, shape):
        return self.fill(ALONG_AXES, x, shape)

    def window(self, x, shape):
        return self.fill(WINDOWS, x, shape)

    def in_place(self, x, shape):
        return self.fill(IN_PLACE, x, shape)

    def binary(self, x, shape):
        broadcast = [size if self.chance(0.5) else 1 for size in shape[1:]]
        y = self.random.choice([self.like(shape), self.any_value(), self.weight(*broadcast)])
        return self.fill(BINARY, x, shape, y)

    def join(self, x, shape):
        return self.fill(["torch.cat([{x}, {y}], {d})"], x, shape, self.like(shape))

    def linear(self, x, shape):
        k = shape[-1]
        n = k if self.chance(0.5) else self.random.choice(SIZES)
        if self.chance(0.3):
            return f"{x} @ {self.weight(k, n, scale=k**-0.5)}"
        return f"F.linear({x}, {self.weight(n, k, scale=k**-0.5)}, {self.bias(n)})"

    def convolution(self, x, shape):
        channels, rank = shape[1], len(shape) - 2
        if not 1 <= rank <= 3:
            raise ValueError
        groups = self.random.choice([1, 1, channels, 2 - channels % 2])
        filters = channels if self.chance(0.6) else groups * self.random.randint(1, 5)
        size, stride = self.random.choice([1, 2, 3, 3]), self.random.choice([1, 1, 2])
        dilation = self.random.choice([1, 1, 1, 2])
        padding = size // 2 * dilation * self.chance(0.8)
        name, sides = "conv", (filters, channels // groups)
        if self.chance(0.2):
            name, sides = "conv_transpose", (channels, filters // groups)
        scale = (channels // groups * size**rank) ** -0.5
        return (
            f"F.{name}{rank}d({x}, {self.weight(*sides, *[size] * rank, scale=scale)}, "
            f"{self.bias(filters)}, {stride=}, {padding=}, {dilation=}, {groups=})"
        )

    def normalization(self, x, shape):
        # A large epsilon keeps nearly constant rows from magnifying rounding errors.
        channels, last = shape[1], shape[-1]
        kind = self.random.choice(["batch", "batch", "statistics", "layer", "group", "rms"])
        if kind == "layer":
            return f"F.layer_norm({x}, ({last},), {self.weight(last)}, {self.bias(last)}, eps=0.1)"
        if kind == "rms":
            return f"F.rms_norm({x}, ({last},), {self.weight(last)}, eps=0.1)"
        affine = f"{self.weight(channels)}, {self.weight(channels)}"
        if kind == "group":
            return f"F.group_norm({x}, {2 - channels % 2}, {affine}, eps=0.1)"
        # In other layouts, the strides that PyTorch traces are not those that it gives eagerly.
        if not self.values[x].is_contiguous(memory_format=torch.channels_last):
            x += ".contiguous()"
        mean, variance = (self.weight(channels, scale=0.02, kind="statistic") for _ in range(2))
        return f"F.batch_norm({x}, {mean}, {variance}, {affine}, {kind == 'statistics'}, eps=0.1)"

    def attention(self, x, shape):
        key, value = self.like(shape), self.like(shape)
        mask = self.weight(shape[-2], shape[-2], kind="statistic")
        if self.chance(0.4):
            added = self.random.choice(["", f" + {mask}"])
            return f"({x} @ {key}.mT * 0.25{added}).softmax(-1) @ {value}"
        option = self.random.choice(["", "is_causal=True", "scale=0.3", mask, f"{mask} > -0.02"])
        return f"F.scaled_dot_product_attention({x}, {key}, {value}, {option})"
