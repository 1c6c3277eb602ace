"""The peer of reference-prefill.ts: a 32-token prefill of Qwen3-0.6B's dimensions in float64, on one thread."""

import statistics
import time

import torch
from transformers import Qwen3Config, Qwen3ForCausalLM

TOKENS = 32
RUNS = 3


def seconds(model: Qwen3ForCausalLM, prompt: torch.Tensor) -> float:
    started = time.process_time()
    with torch.no_grad():
        model(input_ids=prompt, output_hidden_states=True)
    return time.process_time() - started


torch.set_num_threads(1)
torch.set_default_dtype(torch.float64)
config = Qwen3Config(
    vocab_size=151_936,
    hidden_size=1024,
    intermediate_size=3072,
    num_hidden_layers=28,
    num_attention_heads=16,
    num_key_value_heads=8,
    head_dim=128,
    tie_word_embeddings=True,
)
with torch.device("meta"):
    qwen = Qwen3ForCausalLM(config)
qwen.to_empty(device="cpu").eval().tie_weights()
# The values do not change the time, and uniform ones are the quickest to draw.
for tensor in [*qwen.parameters(), *qwen.buffers()]:
    tensor.data.uniform_(-0.05, 0.05)
tokens = torch.randint(config.vocab_size, (1, TOKENS))
print(f"{statistics.median(seconds(qwen, tokens) for _ in range(RUNS)):.2f} CPU-seconds")
