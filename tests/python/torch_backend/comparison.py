"""Runs a model through the back end and in eager PyTorch, and compares all that a user sees."""

import copy

import torch
from torch.utils import _pytree as pytree

TOLERANCE = 2e-5


def compiled(model, **keywords):
    return torch.compile(model, backend="lanewise", **keywords)


def magnitude(tensor):
    return tensor.nan_to_num(0, 0, 0).abs().max().item() if tensor.numel() else 0


def assert_close(actual, expected, tolerance=TOLERANCE, *, floor=0.0):
    """The tolerance is a share of each tensor's largest magnitude, or of a larger `floor`."""
    actual, structure = pytree.tree_flatten(actual)
    expected, expected_structure = pytree.tree_flatten(expected)
    assert structure == expected_structure
    for ours, theirs in zip(actual, expected, strict=True):
        if not isinstance(theirs, torch.Tensor):
            assert ours == theirs
            continue
        allowed = tolerance * max(floor, magnitude(theirs)) if theirs.is_floating_point() else 0
        torch.testing.assert_close(ours, theirs, rtol=0, atol=allowed, equal_nan=True)


def significant_strides(tensor):
    return [step for size, step in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]


def assert_same_strides(actual, expected):
    for ours, theirs in zip(pytree.tree_leaves(actual), pytree.tree_leaves(expected), strict=True):
        if isinstance(theirs, torch.Tensor) and theirs.numel():
            assert significant_strides(ours) == significant_strides(theirs)


def assert_same(actual, expected):
    """Lists of tensors are close and have no NaN, and even their insignificant strides agree."""
    actual, expected = list(actual), list(expected)
    assert_close(actual, expected)
    assert not any(x.isnan().any() for x in actual)
    assert [x.stride() for x in actual] == [x.stride() for x in expected]


def copies(inputs):
    """Copies that keep strides, gaps and shared memory."""
    return copy.deepcopy(inputs)


def check_inference(ours, eager, *inputs, tolerance=TOLERANCE, **keywords):
    """Compares outputs, their strides, and what has become of the inputs."""
    our_inputs, their_inputs = copies(inputs), copies(inputs)
    with torch.no_grad():
        actual, expected = ours(*our_inputs, **keywords), eager(*their_inputs, **keywords)
    assert_close((actual, our_inputs), (expected, their_inputs), tolerance)
    assert_same_strides(actual, expected)
    return actual


def outputs_and_gradients(model, inputs):
    inputs = [x.requires_grad_(x.is_floating_point()) for x in copies(inputs)]
    outputs = pytree.tree_leaves(model(*inputs))
    generator = torch.Generator().manual_seed(0)
    model.zero_grad()
    if trained := [y for y in outputs if y.requires_grad]:
        seeds = [torch.randn(y.shape, generator=generator).to(y.dtype) for y in trained]
        torch.autograd.backward(trained, seeds)
    leaves = [*inputs, *model.parameters()]
    gradients = [torch.zeros_like(x) if x.grad is None else x.grad for x in leaves]
    return [*outputs, *model.buffers()], gradients


def check_training(ours, eager, *inputs, tolerance=TOLERANCE):
    """Compares outputs, running statistics, and the gradients of inputs and weights."""
    actual, our_gradients = outputs_and_gradients(ours, inputs)
    expected, their_gradients = outputs_and_gradients(eager, inputs)
    assert_close(actual, expected, tolerance)
    # Some gradients are zero but for rounding, such as that of a bias before a normalisation.
    largest = max(map(magnitude, their_gradients))
    assert_close(our_gradients, their_gradients, 5 * tolerance, floor=largest / 10)
