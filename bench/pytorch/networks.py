"""The models of `./dev bench pytorch`, and their inputs. Every process builds the same ones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import timm
import torch
import torchvision
import transformers
from transformers import BertModel, GPT2LMHeadModel, ViTForImageClassification

TOKENS = 128


@dataclass
class Network:
    model: torch.nn.Module
    inputs: dict[str, torch.Tensor]  # By the names of the parameters of `forward`.
    labels: torch.Tensor | None = None  # With these, a call is a training step.

    def channels_last(self) -> "Network":
        def convert(x: torch.Tensor) -> torch.Tensor:
            return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x

        inputs = {name: convert(x) for name, x in self.inputs.items()}
        model = self.model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        return Network(model, inputs, self.labels)


def images(batch: int = 1) -> torch.Tensor:
    return torch.randn(batch, 3, 224, 224, generator=torch.Generator().manual_seed(1))


def tokens() -> dict[str, torch.Tensor]:
    ids = torch.randint(1000, 30000, (1, TOKENS), generator=torch.Generator().manual_seed(1))
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


def pretrained(kind: type[Any], name: str) -> torch.nn.Module:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    loaded = kind.from_pretrained(name, dtype=torch.float32)
    loaded.config.use_cache = False
    model: torch.nn.Module = loaded
    # Weights that stay mapped from their file are not aligned, which would slow eager PyTorch.
    for parameter in model.parameters():
        parameter.data = parameter.data.clone()
    return model.eval()


def resnet50() -> Network:
    model = timm.create_model("hf-hub:timm/resnet50.a1_in1k", pretrained=True)
    return Network(model.eval(), {"x": images()})


def mobilenet_v2() -> Network:
    torch.manual_seed(0)
    model = torchvision.models.mobilenet_v2()
    # With the initial statistics the signal dies out, and any result would pass the comparison.
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
            torch.nn.init.uniform_(layer.weight, 0.5, 1.5)
            torch.nn.init.uniform_(layer.bias, 0.0, 1.0)
    with torch.no_grad():
        model(images(2))
    return Network(model.eval(), {"x": images()})


def vit() -> Network:
    model = pretrained(ViTForImageClassification, "google/vit-base-patch16-224")
    return Network(model, {"pixel_values": images()})


def minilm() -> Network:
    return Network(pretrained(BertModel, "sentence-transformers/all-MiniLM-L6-v2"), tokens())


def distilgpt2() -> Network:
    return Network(pretrained(GPT2LMHeadModel, "distilbert/distilgpt2"), tokens())


def resnet18_training() -> Network:
    torch.manual_seed(0)
    return Network(torchvision.models.resnet18(), {"x": images(8)}, torch.randint(1000, (8,)))


INFERENCE: dict[str, Callable[[], Network]] = {
    make.__name__: make for make in (resnet50, mobilenet_v2, vit, minilm, distilgpt2)
}
TRAINING: dict[str, Callable[[], Network]] = {"resnet18_training": resnet18_training}
NETWORKS = INFERENCE | TRAINING
TEXT = {"minilm", "distilgpt2"}
