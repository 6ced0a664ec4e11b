"""Times Lanewise's attention beside PyTorch's scaled_dot_product_attention."""

import argparse
import ctypes
import math
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

TYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}
TYPE_NUMBERS = {
    torch.float32: 0,
    torch.uint8: 3,
    torch.bool: 3,
    torch.bfloat16: 4,
    torch.float16: 5,
}
KEYS = {"n", "heads", "kv_heads", "q", "kv", "d", "dv", "causal", "mask", "layout", "dt"}
TURN_SECONDS = 0.01
FEWEST_ROUNDS = 3


class Operand(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("type", ctypes.c_int64),
        ("shape", ctypes.c_int64 * 4),
        ("strides", ctypes.c_int64 * 4),
    )


def describe(tensor: torch.Tensor | None) -> Operand:
    if tensor is None:
        return Operand()
    return Operand(tensor.data_ptr(), TYPE_NUMBERS[tensor.dtype], (*tensor.shape,), tensor.stride())


@dataclass
class Problem:
    query: torch.Tensor
    key: torch.Tensor
    value: torch.Tensor
    mask: torch.Tensor | None
    dst: torch.Tensor
    causal: bool

    @staticmethod
    def parse(line: str) -> "Problem":
        """Reads a line in the format of `lanewise bench`."""
        given = dict(word.partition("=")[::2] for word in line.split()[1:])
        if not {"heads", "q", "kv", "d"} <= given.keys() <= KEYS:
            sys.exit(f"'{line}' needs heads, q, kv and d, and can have only {sorted(KEYS)}")
        batch, heads = int(given.get("n", 1)), int(given["heads"])
        queries, keys, depth = int(given["q"]), int(given["kv"]), int(given["d"])
        key_heads, width = int(given.get("kv_heads", heads)), int(given.get("dv", depth))
        dtype = TYPES[given.get("dt", "f32")]
        causal = given.get("causal") == "1"
        if causal and queries != keys:
            sys.exit(f"'{line}': PyTorch's is_causal differs from causal=1 unless q=kv")

        def random(count: int, tokens: int, size: int) -> torch.Tensor:
            if given.get("layout") == "bthd":
                return torch.randn(batch, tokens, count, size, dtype=dtype).transpose(1, 2)
            return torch.randn(batch, count, tokens, size, dtype=dtype)

        # No block is wholly hidden, so neither side can skip one.
        masks: dict[str, Callable[[], torch.Tensor | None]] = {
            "none": lambda: None,
            "padding": lambda: torch.rand(batch, 1, 1, keys) < 0.9,
            "bool": lambda: torch.rand(batch, 1, queries, keys) < 0.9,
            "add": lambda: torch.randn(batch, 1, queries, keys, dtype=dtype),
        }
        return Problem(
            query=random(heads, queries, depth),
            key=random(key_heads, keys, depth),
            value=random(key_heads, keys, width),
            mask=masks[given.get("mask", "none")](),
            dst=random(heads, queries, width),
            causal=causal,
        )

    def operations(self) -> float:
        """Twice the multiply-adds of the scores that the causal mask leaves, and their values."""
        keys = self.key.shape[2]
        seen = (keys + 1) / 2 if self.causal else keys
        return float(2 * seen * (self.query.numel() + self.dst.numel()))

    def run_pytorch(self) -> torch.Tensor:
        return torch.nn.functional.scaled_dot_product_attention(
            self.query,
            self.key,
            self.value,
            self.mask,
            is_causal=self.causal,
            enable_gqa=self.query.shape[1] != self.key.shape[1],
        )


def best_times(sides: list[Callable[[], object]], seconds: float) -> list[float]:
    """The sides take turns, and each gets the time of its best call."""
    best = [math.inf] * len(sides)
    end = time.perf_counter() + seconds
    rounds = 0
    while rounds < FEWEST_ROUNDS or time.perf_counter() < end:
        rounds += 1
        for number, side in enumerate(sides):
            started = now = time.perf_counter()
            while now < started + TURN_SECONDS:
                before = time.perf_counter()
                side()
                now = time.perf_counter()
                best[number] = min(best[number], now - before)
    return best


def compare(library: ctypes.CDLL, lines: list[str], threads: int, seconds: float) -> None:
    torch.set_num_threads(threads)
    peak = library.peak_flops(threads)
    width = max(map(len, lines))
    print(f"\n{threads} thread{'s' * (threads > 1)}: the f32 peak is {peak / 1e9:.0f} GFLOP/s")
    print(f"{'':{width}}  {'strategy':12} {'PyTorch':>10} {'Lanewise':>10}  ratio  of peak")
    ratios = []
    for line in lines:
        problem = Problem.parse(line)
        tensors = problem.query, problem.key, problem.value, problem.mask, problem.dst
        strategy = library.prepare((Operand * 5)(*map(describe, tensors)), problem.causal)
        if strategy is None:
            sys.exit(1)
        library.run(threads)
        theirs = problem.run_pytorch().float()
        allowed = 4e-5 + 2 * torch.finfo(problem.dst.dtype).eps
        if not (problem.dst - theirs).abs().max() <= allowed * theirs.abs().max():
            sys.exit(f"the results of '{line}' differ")
        peer, own = best_times([problem.run_pytorch, lambda: library.run(threads)], seconds)
        ratios.append(peer / own)
        print(
            f"{line:{width}}  {strategy.decode():12} {peer * 1e6:7.0f} us {own * 1e6:7.0f} us"
            f"  {peer / own:5.2f}  {problem.operations() / own / peak:7.0%}"
        )
    print(f"geometric mean: {statistics.geometric_mean(ratios):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench attention", description=__doc__)
    parser.add_argument("--library", required=True, help=argparse.SUPPRESS)
    parser.add_argument("problems", nargs="*", help="quoted; by default those of attention.txt")
    parser.add_argument("--threads", default="1,2", help="for both sides; 1,2 by default")
    parser.add_argument("--seconds", type=float, default=0.6, help="the time to spend on a line")
    options = parser.parse_args()
    lines = options.problems or Path(__file__).with_suffix(".txt").read_text().splitlines()

    library = ctypes.CDLL(options.library)
    library.prepare.restype = ctypes.c_char_p
    library.peak_flops.restype = ctypes.c_double
    torch.manual_seed(0)
    print(f"PyTorch {torch.__version__}; a ratio above 1 means that Lanewise is faster")
    with torch.inference_mode():
        for threads in options.threads.split(","):
            compare(
                library, [line for line in lines if line[0] != "#"], int(threads), options.seconds
            )


if __name__ == "__main__":
    main()
