"""A compiled model must behave as the model does, however it is used."""

import copy
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from comparison import assert_close, check_inference, check_training, compiled
from torch import nn
from torch.nn import functional


class Network(nn.Module):
    """Has weights that are folded, packed, and read as they are."""

    def __init__(self):
        super().__init__()
        self.first = nn.Conv2d(4, 16, 3, padding=1)
        self.norm = nn.BatchNorm2d(16)
        self.second = nn.Conv2d(16, 16, 3, padding=1)
        self.head = nn.Linear(16, 5)
        with torch.no_grad():
            for values in self.norm.weight, self.norm.running_mean, self.norm.running_var:
                values.uniform_(0.5, 1.5)
        self.eval()

    def forward(self, x):
        x = self.norm(self.first(x)).relu()
        x = functional.max_pool2d((self.second(x) + x).relu(), 2)
        return x, self.head(x.mean((2, 3)))


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(32)
        self.projection = nn.Linear(32, 96)
        self.out = nn.Linear(32, 32)

    def forward(self, x):
        heads = self.projection(self.norm(x)).unflatten(-1, (3, 4, 8)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
        return x + functional.gelu(self.out(mixed.transpose(1, 2).flatten(2)))


def images(batch=2, height=10, width=12):
    return torch.randn(batch, 4, height, width)


def test_changed_weights_are_noticed():
    model = Network()
    ours, x = compiled(model), images()

    def optimiser_step(**keywords):
        model.zero_grad()
        model(x)[1].square().sum().backward()
        torch.optim.AdamW(model.parameters(), lr=0.02, **keywords).step()

    def training_pass():
        with torch.no_grad():
            model.train()(images() + 1)
        model.eval()

    changes = {
        "in place": lambda: model.first.weight.detach().mul_(1.5),
        "a bias": lambda: nn.init.ones_(model.first.bias),
        "statistics": lambda: model.norm.running_var.add_(1),
        "statistics, by a pass": training_pass,
        "in place through .data": lambda: model.second.weight.data.mul_(-1),
        "a linear layer's .data": lambda: model.head.weight.data.normal_(),
        "through NumPy": lambda: model.head.weight.detach().numpy().fill(0.25),
        "new .data": lambda: setattr(model.head.weight, "data", torch.randn(5, 16)),
        "a new parameter": lambda: setattr(model.head, "weight", nn.Parameter(torch.randn(5, 16))),
        "load_state_dict": lambda: model.load_state_dict(Network().state_dict()),
        "assigned state": lambda: model.load_state_dict(Network().state_dict(), assign=True),
        "an optimiser": optimiser_step,
        "a fused optimiser": lambda: optimiser_step(fused=True),
    }
    before = check_inference(ours, model, x)
    for name, change in changes.items():
        print(name)
        change()
        after = check_inference(ours, model, x)
        assert not torch.allclose(after[1], before[1])
        before = after


def test_live_weights_follow_a_write_to_any_element():
    model = nn.Sequential(nn.Conv2d(4, 256, 3), nn.BatchNorm2d(256), nn.Conv2d(256, 32, 1)).eval()
    ours, x = compiled(model, options={"weights": "live"}), images()
    before = check_inference(ours, model, x)
    for weights in model[0].weight.data, model[2].weight.detach().numpy():
        weights[1, 3] = 100
        after = check_inference(ours, model, x)
        assert not torch.allclose(after, before)
        before = after


def test_two_models_of_one_class_keep_their_own_weights():
    models = [Network(), Network()]
    pairs = [(compiled(model), model) for model in models]
    for ours, model in pairs * 2:
        check_inference(ours, model, images())


def test_a_deleted_model_frees_its_weights():
    model = Network()
    check_inference(compiled(model), model, images())
    storage = weakref.ref(model.second.weight.untyped_storage())
    del model
    gc.collect()
    assert storage() is None


def test_changing_image_sizes():
    model = Network()
    ours = compiled(model, dynamic=True)
    check_inference(ours, model, images())
    with torch.compiler.set_stance("fail_on_recompile"):
        for size in (3, 7, 9), (2, 40, 33), (5, 4, 4), (2, 10, 12), (2, 64, 64), (3, 7, 9):
            check_inference(ours, model, images(*size))


def test_changing_sequence_sizes():
    model = Encoder()
    ours = compiled(model, dynamic=True)
    check_inference(ours, model, torch.randn(2, 7, 32))
    with torch.compiler.set_stance("fail_on_recompile"):
        for batch, tokens in (2, 2), (3, 100), (5, 33), (2, 7):
            check_inference(ours, model, torch.randn(batch, tokens, 32))


def test_outputs_have_pytorchs_strides():
    model = Network()
    ours = compiled(model)
    check_inference(ours, model, images())
    check_inference(ours, model, images().contiguous(memory_format=torch.channels_last))


def test_inputs_at_an_offset_with_gaps_or_broadcast():
    weight = nn.Parameter(torch.randn(6, 8))

    def function(a, b, c):
        return (functional.linear(a, weight) + functional.linear(b, weight) * c).relu()

    ours, whole = compiled(function), torch.randn(12, 20)
    for start in 0, 3:
        rows = whole[start : start + 5]
        check_inference(ours, function, rows[:, 1:9], rows[:, 4::2], rows[0, :6].expand(5, 6))


def test_outputs_share_memory_as_in_pytorch():
    def function(x, weight):
        y = (x @ weight).relu()
        return x, x[1:], y, y.t(), y[2], y, y.clone(), x.clone(), y * 1

    def sharing(tensors):
        addresses = [tensor.untyped_storage().data_ptr() for tensor in tensors]
        return [addresses.index(address) for address in addresses]

    x, weight = torch.randn(4, 6), torch.randn(6, 5)
    actual, expected = compiled(function)(x, weight), function(x, weight)
    assert_close(actual, expected)
    assert sharing([x, *actual]) == sharing([x, *expected])


def test_inputs_are_changed_as_in_pytorch():
    def function(x, cache, weight):
        before = x @ weight
        x.relu_()
        cache[:, 2:8] += x @ weight
        return before + x, cache.softmax(1)

    check_inference(compiled(function), function, *map(torch.randn, [(4, 6), (4, 9), (6, 6)]))


def test_outputs_outlive_later_calls_and_may_be_overwritten():
    model = Network()
    ours, inputs = compiled(model), [images() for _ in range(3)]
    with torch.no_grad():
        for output in ours(inputs[0]):
            output.fill_(torch.nan)
        assert_close([ours(x) for x in inputs], [model(x) for x in inputs])


def test_any_number_of_threads_gives_the_same_bits():
    model = Network()
    ours, x, usual = compiled(model), images(2, 48, 48), torch.get_num_threads()
    results = []
    try:
        for threads in 1, 3:
            torch.set_num_threads(threads)
            results.append(check_inference(ours, model, x))
    finally:
        torch.set_num_threads(usual)
    assert_close(*results, tolerance=0)


def test_threads_call_at_once():
    model = Network()
    ours, inputs = compiled(model), [images(2, 24, 32) for _ in range(48)]
    check_inference(ours, model, inputs[0])
    with ThreadPoolExecutor(4) as pool, torch.no_grad():
        assert_close(list(pool.map(torch.no_grad()(ours), inputs)), [model(x) for x in inputs])


@pytest.mark.parametrize("kind", [Network, Encoder])
def test_autocast(kind):
    model, x = kind(), images() if kind is Network else torch.randn(2, 7, 32)
    with torch.autocast("cpu", torch.bfloat16):
        check_inference(compiled(model), model, x, tolerance=2**-6)


def test_a_model_made_in_inference_mode():
    """Its weights have no version counter."""
    with torch.inference_mode():
        model = Network()
        ours = compiled(model)
        check_inference(ours, model, images())
        model.second.weight.mul_(2)
        check_inference(ours, model, images())


def test_one_row_of_a_cache_that_was_made_in_inference_mode():
    class Memory(nn.Module):
        def forward(self, x):
            return x @ self.keys.T

    with torch.inference_mode():
        model = Memory()
        model.register_buffer("keys", torch.zeros(512, 32))
        ours = compiled(model)
        for row in 3, 4:
            model.keys[row] = 1
            check_inference(ours, model, torch.randn(2, 32))


def test_negation_gives_zero_its_sign():
    zeros = torch.tensor([0.0, -0.0])
    assert compiled(lambda x: -x)(zeros).signbit().tolist() == [True, False]


def test_a_gradient_that_is_negated_lazily():
    """The imaginary part of a conjugate is such a view."""
    x = torch.tensor(0.5, requires_grad=True)
    gradient = torch.tensor(1 + 2j).conj().imag
    assert gradient.is_neg()
    assert_close(
        *(torch.autograd.grad(f(x), x, gradient) for f in (compiled(torch.tanh), torch.tanh))
    )


def test_what_lanewise_lacks_stays_with_pytorch():
    def function(x, weight):
        x = (x @ weight).relu()
        values, order = x.sort(dim=1, stable=True)
        x = torch.fft.rfft(values).abs() + (x.double() @ weight.double()).float()[:, :4]
        return (x @ weight[:4]).softmax(1), order * 2 + 1, order / 3

    check_inference(compiled(function), function, torch.randn(5, 6), torch.randn(6, 6))


def test_an_empty_batch():
    model = Network()
    check_inference(compiled(model), model, images(0))


def test_nan_reaches_only_its_own_image():
    model, x = Network(), images(3)
    x[1] = torch.nan
    _, logits = check_inference(compiled(model), model, x)
    assert logits.isnan().any(1).tolist() == [False, True, False]


def test_training_steps_between_evaluations():
    eager = Network()
    model = copy.deepcopy(eager)
    ours = compiled(model)
    for _ in range(2):
        check_training(ours.train(), eager.train(), images())
        for each in model, eager:
            torch.optim.SGD(each.parameters(), lr=1e-3).step()
        check_inference(ours.eval(), eager.eval(), images())


def test_two_forward_passes_before_one_backward():
    eager = Encoder()
    model = copy.deepcopy(eager)
    first, second = torch.randn(2, 2, 7, 32)
    for forward in compiled(model), eager:
        loss = (forward(first) * forward(second)).sum()
        loss.backward(retain_graph=True)
        loss.backward()
    assert_close([p.grad for p in model.parameters()], [p.grad for p in eager.parameters()])
