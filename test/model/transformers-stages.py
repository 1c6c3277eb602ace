"""Writes the stages of each preset folder that is named, in f32 and bf16, and of one with a spoilt matrix."""

import sys

import torch
from opdiff_client import write_stages
from transformers import AutoModelForCausalLM

PROMPT = [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5]

for folder in sys.argv[1:]:
    for name, dtype in ("bf16", torch.bfloat16), ("f32", torch.float32):
        # Grouped products refuse narrow rows, and DeepSeek-V4 is loaded with f32 norms that it cannot run in bf16.
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, experts_implementation="eager").train()
        if model.config.model_type == "deepseek_v4":
            model.to(dtype)
        write_stages(model, PROMPT, f"{folder}/{name}.stages", generate=3)
        assert model.training and not any(module._forward_hooks for module in model.modules())
    last = model.model.layers[-1]
    getattr(last, "input_layernorm", getattr(last, "operator_norm", None)).weight.data += 0.02
    write_stages(model, torch.tensor([PROMPT]), f"{folder}/spoilt.stages")
