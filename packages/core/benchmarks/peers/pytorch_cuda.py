"""Times PyTorch with CUDA on the cases in a file from `opdiff bench --json`, and prints both side by side.

Usage: python3 packages/core/benchmarks/peers/pytorch_cuda.py figures.json
Like opdiff, it rotates over 256 MiB of operands and reads the GPU's own clock.
"""

import json
import math
import statistics
import sys
import time
from collections.abc import Callable

import torch
from torch.nn import functional
from transformers import Qwen3_5ForCausalLM, Qwen3_5TextConfig

WORKING_SET = 256 * 2**20
FLOATS = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
CALLS_A_SAMPLE = 64
SAMPLES = 9
WARM_UP_SECONDS = 0.25
MODEL = "qwen3.5-0.8b"
PROMPT = 850
GENERATED = 128
ROUNDS = 3


def median_ms(call: Callable, copies: list[tuple]) -> float:
    """A CUDA graph replays the calls, so that Python's time to launch them does not count."""
    turns = copies * math.ceil(CALLS_A_SAMPLE / len(copies))
    call(*copies[0])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for operands in turns:
            call(*operands)
    warm_at = time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < warm_at:
        graph.replay()
        torch.cuda.synchronize()
    samples = []
    for _ in range(SAMPLES):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        samples.append(start.elapsed_time(end) / len(turns))
    return statistics.median(samples)


def draw_copies(dtype: torch.dtype, *shapes: tuple[int, ...]) -> list[tuple]:
    size = sum(math.prod(shape) for shape in shapes) * dtype.itemsize
    count = math.ceil(WORKING_SET / size)
    return [tuple(torch.randn(shape, dtype=dtype, device="cuda") for shape in shapes) for _ in range(count)]


def copy_gb_per_second() -> float:
    """By a kernel: in a graph, copy_ goes to the copy engine, which is slower."""
    copies = draw_copies(torch.float32, (WORKING_SET // 4,), (WORKING_SET // 4,))
    return 2 * WORKING_SET / median_ms(lambda source, target: torch.add(source, 0, out=target), copies) / 1e6


def matvec_ms(params: dict[str, str]) -> float | None:
    dtype = FLOATS.get(params.get("w_type", "f32"))
    if dtype is None:
        return None
    rows, cols = int(params["rows"]), int(params["cols"])
    copies = draw_copies(dtype, (rows, cols), (cols,))
    return min(median_ms(torch.mv, copies), median_ms(lambda w, x: functional.linear(x[None], w), copies))


def matmul_ms(params: dict[str, str]) -> float:
    """With weights of the activations' type, since PyTorch mixes none. Its f32 is not TF32."""
    tokens, rows, cols = (int(params[key]) for key in ("tokens", "rows", "cols"))
    return median_ms(functional.linear, draw_copies(FLOATS[params.get("act_type", "f32")], (tokens, cols), (rows, cols)))


def prefill_attention_ms(params: dict[str, str]) -> float:
    """With keys for every head: in f32, PyTorch has no fused kernel for grouped heads."""
    shape = (1, *(int(params[key]) for key in ("heads", "tokens", "head_dim")))
    copies = draw_copies(FLOATS[params.get("cache_type", "f32")], shape, shape, shape)
    return median_ms(lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, is_causal=True), copies)


def attention_ms(params: dict[str, str]) -> float | None:
    if params["tokens"] != "1":
        return prefill_attention_ms(params) if params["cache_len"] == "0" else None
    heads, kv_heads, head_dim, cache_len = (int(params[key]) for key in ("heads", "kv_heads", "head_dim", "cache_len"))
    cache = (1, kv_heads, cache_len + 1, head_dim)
    copies = draw_copies(FLOATS[params.get("cache_type", "f32")], (1, heads, 1, head_dim), cache, cache)
    return median_ms(lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, enable_gqa=True), copies)


def eager_qwen() -> Qwen3_5ForCausalLM:
    config = Qwen3_5TextConfig(
        vocab_size=248_320,
        hidden_size=1024,
        intermediate_size=3584,
        num_hidden_layers=24,
        num_attention_heads=8,
        num_key_value_heads=2,
        head_dim=256,
        linear_num_key_heads=16,
        linear_num_value_heads=16,
        tie_word_embeddings=True,
        attn_implementation="eager",
    )
    with torch.device("cuda"):
        return Qwen3_5ForCausalLM(config).to(torch.bfloat16).eval()


@torch.inference_mode()
def model_round(model: Qwen3_5ForCausalLM) -> dict[str, float]:
    """Milliseconds for the prompt, and for each token after it. Every token is read back."""
    prompt = torch.randint(model.config.vocab_size, (1, PROMPT), device="cuda")
    started = time.perf_counter()
    output = model(prompt, use_cache=True, logits_to_keep=1)
    torch.cuda.synchronize()
    prefilled = time.perf_counter()
    for _ in range(GENERATED):
        token = output.logits[:, -1].argmax(-1, keepdim=True)
        token.item()
        output = model(token, past_key_values=output.past_key_values, use_cache=True)
    torch.cuda.synchronize()
    return {"prefill": 1000 * (prefilled - started), "decode": 1000 * (time.perf_counter() - prefilled) / GENERATED}


def model_ms() -> dict[str, float]:
    model = eager_qwen()
    warm_up, *rounds = (model_round(model) for _ in range(1 + ROUNDS))
    return {name: statistics.median(each[name] for each in rounds) for name in warm_up}


def print_row(result: dict, peer_ms: float | None, copy_rate: float) -> None:
    rate = result.get("gbPerSecond")
    cells = [
        result["case"] if result["suite"] == "op" else f"{result['name']} {result['case']}",
        f"{1000 * result['medianMs']:,.1f}",
        f"{1000 * peer_ms:,.1f}" if peer_ms else "",
        f"{peer_ms / result['medianMs']:.2f}" if peer_ms else "",
        f"{rate:,.0f}" if rate else "",
        f"{rate / copy_rate:.0%}" if rate else "",
    ]
    print(f"| {' | '.join(cells)} |")


def main(path: str) -> None:
    with open(path, encoding="utf-8") as file:
        figures = json.load(file)
    ours, theirs = figures["backends"][0].get("copyGbPerSecond", 0), copy_gb_per_second()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    print(f"Copies at {ours:,.0f} GB/s in opdiff and {theirs:,.0f} GB/s in PyTorch.\n")
    print("| case | opdiff, µs | PyTorch, µs | speed over PyTorch's | GB/s | of the faster copy |\n" + "|---" * 6 + "|")
    peers = {"matvec": matvec_ms, "matmul": matmul_ms, "attention": attention_ms}
    model = {}
    for result in (each for each in figures["results"] if each["status"] == "pass"):
        name, case = result["name"], result["case"]
        if name in peers:
            params = dict(pair.split("=") for pair in case.partition(":")[2].split(","))
            print_row(result, peers[name](params), max(ours, theirs))
        elif case.startswith(MODEL) and case.endswith(f" {PROMPT}+{GENERATED} tokens"):
            model = model or model_ms()
            print_row(result, model[name], max(ours, theirs))


if __name__ == "__main__":
    main(sys.argv[1])
