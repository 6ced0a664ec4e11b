"""Prints the folder of the demo's model and the path of its labels; downloads what is missing."""

import sys
from pathlib import Path

from huggingface_hub import (
    constants,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)

MODEL = "timm/resnet50.a1_in1k"
LABELS = "microsoft/resnet-50"  # timm's files lack the names of ImageNet's classes.
LONGEST_WAIT = 30  # Seconds, for the hub's first answer.


def fetch(repository: str, *names: str) -> Path:
    """The folder in the client's cache that holds these files. If it has them, no hub is asked."""
    cached = [try_to_load_from_cache(repository, name) for name in names]
    if all(isinstance(path, str) for path in cached):
        return Path(str(cached[0])).parent

    # A download retries for minutes before it gives up. This request does not.
    timeout = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_WAIT)
    get_hf_file_metadata(hf_hub_url(repository, names[0]), timeout=timeout)

    print(f"dev: downloading from {repository}: {' '.join(names)}", file=sys.stderr)
    downloaded = [hf_hub_download(repository, name) for name in names]
    return Path(downloaded[0]).parent


def main() -> None:
    try:
        model = fetch(MODEL, "config.json", "model.safetensors")
        labels = fetch(LABELS, "config.json") / "config.json"
    except Exception as error:  # The client's errors share no other base.
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        sys.exit(f"dev: the model cannot be fetched from the Hugging Face hub: {reason}")
    print(model, labels, sep="\n")


if __name__ == "__main__":
    main()
