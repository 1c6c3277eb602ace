"""Writes transformers-logits.json: what transformers computes for opdiff's tiny presets.

    npm run build:quick && python transformers-logits.py > transformers-logits.json

It needs torch and transformers 5. Each case keeps the first logits of the prompt's last token.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import torch
import transformers

Keys = dict[str, object]

CLI = Path(__file__).resolve().parents[2] / "dist" / "cli.js"
# Long enough for DeepSeek-V4 to compress twice, and for its window to slide.
PROMPT = [(37 * position + 11) % 131 for position in range(19)]
KEPT = 32

PRESETS = "lfm2 qwen3 qwen3.5 deepseek-v4 llama llama2 qwen2 qwen3-yarn qwen3-moe qwen3.5-moe lfm2-moe".split()
YARN: Keys = {"type": "yarn", "factor": 8.0, "original_max_position_embeddings": 512}
OLDER: Keys = {"rope_parameters": None, "rope_theta": 1000.0}
# Keys that replace those of a preset's config.json.
VARIANTS: list[tuple[str, Keys]] = [
    ("qwen3-moe", {"norm_topk_prob": False}),
    ("lfm2-moe", {"norm_topk_prob": False}),
    ("qwen2", {**OLDER, "rope_scaling": {**YARN, "truncate": False, "mscale": 2.0, "mscale_all_dim": 0.5}}),
    ("qwen3.5", {**OLDER, "rope_scaling": {**YARN, "attention_factor": 1.5, "beta_fast": 8.0}}),
]


def logits_of(preset: str, keys: Keys) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["node", CLI, "model", preset, "--save", folder], check=True, stdout=subprocess.DEVNULL)
        config = Path(folder, "config.json")
        config.write_text(json.dumps(json.loads(config.read_text()) | keys))
        model, loading = transformers.AutoModelForCausalLM.from_pretrained(
            folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
        )
        if any(loading.values()):
            raise ValueError(f"transformers does not load {preset} as it is: {loading}")
        with torch.no_grad():
            logits = model(torch.tensor([PROMPT])).logits[0, -1, :KEPT]
    return [round(logit, 6) for logit in logits.tolist()]


def main() -> None:
    cases = [(f"{name}-tiny", keys) for name, keys in [(name, Keys()) for name in PRESETS] + VARIANTS]
    results = [{"preset": preset, "keys": keys, "logits": logits_of(preset, keys)} for preset, keys in cases]
    print(json.dumps({"transformers": transformers.__version__, "prompt": PROMPT, "cases": results}))


if __name__ == "__main__":
    main()
