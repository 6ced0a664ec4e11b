"""Compares the ResNet-50 example's logits with those of timm's model in PyTorch."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image, ImageOps

TOLERANCE = 1e-3


def run_example(
    example: Path, model: Path, photo: Path, threads: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """The input that the example made of the photo, and its logits; both flat."""
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "input"), Path(folder, "logits")
        options = [f"--model={model}", f"--threads={threads}", "--runs=1"]
        outputs = [f"--write-input={files[0]}", f"--write-logits={files[1]}"]
        command = [str(example), *options, *outputs, str(photo)]
        if subprocess.run(command, check=False, stdout=subprocess.DEVNULL).returncode != 0:
            sys.exit("the example failed")
        pixels, logits = (torch.from_numpy(np.fromfile(file, "<f4")) for file in files)
    return pixels, logits


def preprocess(model: Path, photo: Path) -> torch.Tensor:
    """timm's own input for the photo: (3, height, width)."""
    config = json.loads((model / "config.json").read_text())["pretrained_cfg"]
    transform = timm.data.create_transform(**timm.data.resolve_data_config(pretrained_cfg=config))
    pixels: torch.Tensor = transform(ImageOps.exif_transpose(Image.open(photo)).convert("RGB"))
    return pixels


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("example", type=Path, help="the resnet50 executable")
    parser.add_argument("model", type=Path, help="the folder of timm/resnet50.a1_in1k")
    parser.add_argument("photo", type=Path)
    options = parser.parse_args()

    runs = {
        threads: run_example(options.example, options.model, options.photo, threads)
        for threads in (1, 2)
    }
    timm_input = preprocess(options.model, options.photo)
    channels, height, width = timm_input.shape
    weights = options.model / "model.safetensors"
    network = timm.create_model("resnet50", checkpoint_path=str(weights)).eval()
    print(f"PyTorch {torch.__version__}, timm {timm.__version__}, on the example's input tensor")

    passed = True
    for threads, (pixels, logits) in runs.items():
        image = pixels.reshape(height, width, channels).permute(2, 0, 1).contiguous()
        torch.set_num_threads(threads)
        with torch.inference_mode():
            expected = network(image[None])[0]
        difference = float((logits - expected).abs().max())
        close = difference <= TOLERANCE  # False for NaN.
        passed &= close
        print(
            f"threads={threads}: the logits differ by at most {difference:.1e}, "
            f"{'within' if close else 'NOT within'} {TOLERANCE:.0e}; "
            f"the top class is {int(logits.argmax())}, PyTorch's {int(expected.argmax())}"
        )

    # Not judged: Pillow rounds to 8 bits twice, decodes JPEG its own way and drops transparency.
    gap = (image - timm_input).abs()
    print(f"That input differs from timm's by {gap.mean():.3f} on average, {gap.max():.3f} at most")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
