"""Whole models, most with pretrained weights from the Hugging Face hub, against eager PyTorch."""

import contextlib
import os
import re

import pytest
import torch
from comparison import assert_close, check_inference, compiled

timm = pytest.importorskip("timm")
torchvision = pytest.importorskip("torchvision")
transformers = pytest.importorskip("transformers")

large = pytest.mark.skipif(
    not os.environ.get("LANEWISE_TEST_LARGE"), reason="set LANEWISE_TEST_LARGE=1 for large models"
)

# Errors add up over dozens of layers.
TOLERANCE = 1e-4


def download(load, name, **keywords):
    try:
        return load(name, **keywords)
    except OSError as error:
        pytest.skip(f"{name} could not be fetched from the Hugging Face hub: {error}")


@contextlib.contextmanager
def no_products_in_pytorch():
    with torch.autograd.profiler.profile() as profile:
        yield
    names = {event.name for event in profile.function_events}
    assert "aten::empty_strided" in names, "the profiler sees the outputs being made"
    assert not [name for name in names if re.search("aten::.*(conv[^e]|mm$|attention)", name)]


def check_model(ours, model, *inputs, **keywords):
    output = check_inference(ours, model, *inputs, tolerance=TOLERANCE, **keywords)
    with torch.no_grad(), no_products_in_pytorch():
        ours(*inputs, **keywords)
    return output


def images(batch=1):
    return torch.randn(batch, 3, 224, 224)


def test_mobilenet_v2():
    model = torchvision.models.mobilenet_v2()
    # With the initial statistics the signal dies out, and any result would pass.
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
            torch.nn.init.uniform_(layer.weight, 0.5, 1.5)
            torch.nn.init.uniform_(layer.bias, 0.0, 1.0)
    with torch.no_grad():
        model(images(2))
    ours = compiled(model.eval())
    first, second = (check_model(ours, model, images()) for _ in range(2))
    assert (first - second).abs().max() > 100 * TOLERANCE * first.abs().max()


def test_minilm():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer = download(transformers.AutoTokenizer.from_pretrained, name)
    model = download(transformers.AutoModel.from_pretrained, name)
    sentences = ["It rains.", "Rivers carry the mountains to the sea. " * 12]
    batch = tokenizer(sentences, padding=True, return_tensors="pt")
    check_model(compiled(model), model, **batch)


@large
def test_resnet50():
    model = download(timm.create_model, "hf-hub:timm/resnet50.a1_in1k", pretrained=True).eval()
    check_model(compiled(model), model, images())


@large
def test_vit():
    load = transformers.ViTForImageClassification.from_pretrained
    model = download(load, "google/vit-base-patch16-224")
    check_model(compiled(model), model, images())


def check_greedy_tokens(model, prompt, count):
    """Each step after the first reads the cache of keys and values, which grows."""

    def generate():
        result = model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            min_new_tokens=count,
            max_new_tokens=count,
            do_sample=False,
            use_cache=True,
            pad_token_id=0,
            output_logits=True,
            return_dict_in_generate=True,
        )
        return result.sequences, result.logits

    expected = generate()
    model.forward = compiled(model.forward, dynamic=True)
    assert_close(generate(), expected, TOLERANCE)
    with no_products_in_pytorch():
        generate()


def test_a_small_seeded_gpt2_gives_the_same_greedy_tokens():
    sizes = {"n_layer": 1, "n_head": 2, "n_embd": 48, "vocab_size": 300, "initializer_range": 0.3}
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
    check_greedy_tokens(transformers.GPT2LMHeadModel(config).eval(), torch.arange(1, 8)[None], 12)


@large
def test_distilgpt2_gives_the_same_greedy_tokens():
    name = "distilbert/distilgpt2"
    tokenizer = download(transformers.AutoTokenizer.from_pretrained, name)
    model = download(transformers.AutoModelForCausalLM.from_pretrained, name)
    prompt = tokenizer("The oldest bridge in the city was built", return_tensors="pt").input_ids
    check_greedy_tokens(model, prompt, 32)
