"""The memory under PyTorch's tensors."""

import torch


def span(tensor: torch.Tensor) -> int:
    """The elements from its first to its last."""
    if tensor.numel() == 0:
        return 0
    pairs = zip(tensor.shape, tensor.stride(), strict=True)
    return 1 + sum((size - 1) * stride for size, stride in pairs)


def readable(tensor: torch.Tensor) -> torch.Tensor:
    """Itself if a plan can read it where it lies, or else a copy with its strides.

    Weights that are mapped from a file can lie anywhere. A gradient can be negated lazily, and no
    guard tells.
    """
    if tensor.data_ptr() % tensor.element_size() == 0 and not tensor.is_neg():
        return tensor
    copy = tensor.detach().as_strided([span(tensor)], [1]).clone()
    return copy.as_strided(tensor.shape, tensor.stride())
