"""Writes llama.cpp's stages for an LFM2, Llama or Qwen file: for opdiff model --compare --precision llama.cpp."""

import argparse
import ctypes as C
import json
import re
import struct
import sys

import numpy as np

import ggml
from llama import Llama

Stages = dict[str, np.ndarray]

# llama.cpp reuses the names of nodes, and leaves some unnamed.
# So most are known by the weight or bias that they read last,
BY_WEIGHT = {
    "attn_norm": "mixer_norm",
    "attn_q": "attn.q_proj",
    "attn_k": "attn.k_proj",
    "attn_v": "attn.v_proj",
    "attn_q_norm": "attn.q_norm",
    "attn_k_norm": "attn.k_norm",
    "attn_output": "mixer",
    "shortconv.in_proj": "conv.in_proj",
    "shortconv.conv": "conv.output",
    "shortconv.out_proj": "mixer",
    "attn_qkv": "delta.qkv",
    "ssm_conv1d": "delta.conv",
    "ssm_alpha": "delta.a",
    "ssm_beta": "delta.b",
    "ssm_a": "delta.log_decay",
    "attn_gate": "delta.z",
    "ssm_out": "mixer",
    "ffn_norm": "ffn_norm",
    "post_attention_norm": "ffn_norm",
    "ffn_gate": "mlp.gate",
    "ffn_up": "mlp.up",
    "ffn_down": "ffn",
    "ffn_gate_inp": "moe.router",
    "ffn_gate_shexp": "shared.gate",
    "ffn_up_shexp": "shared.up",
    "ffn_down_shexp": "shared.down",
    "ffn_gate_inp_shexp": "shared.router",
}
# or by their op and a stage that they read,
BY_SOURCE = {
    ("ROPE", "attn.q_norm"): "attn.q_rope",
    ("ROPE", "attn.k_norm"): "attn.k_rope",
    ("ROPE", "attn.q_proj"): "attn.q_rope",
    ("ROPE", "attn.k_proj"): "attn.k_rope",
    ("MUL", "attn.context"): "attn.gated",
    ("MUL", "conv.output"): "conv.gated",
    ("SILU", "delta.conv"): "delta.conv_silu",
    ("SIGMOID", "delta.b"): "delta.beta",
    ("MUL", "delta.z"): "delta.gated",
    ("ADD", "mixer"): "residual",
    ("SWIGLU", "mlp.gate"): "mlp.hidden",
    ("SWIGLU", "shared.gate"): "shared.hidden",
    ("MUL", "shared.down"): "shared.gated",
    ("ADD", "ffn"): "out",
}
# and the rest by a name without its layer.
BY_NAME = {
    ("RESHAPE", "kqv_out"): "attn.context",
    ("CONT", "kqv_out"): "attn.context",
    ("RESHAPE", "attn_pregate"): "attn.context",
    ("CONT", "attn_pregate"): "attn.context",
    ("VIEW", "Qcur_reshaped"): "attn.q_proj",
    ("CONT", "gate_reshaped"): "attn.gate",
    ("L2_NORM", "q_conv_predelta"): "delta.q_unit",
    ("L2_NORM", "k_conv_predelta"): "delta.k_unit",
    ("VIEW", "attn_output"): "delta.context",
    ("VIEW", "ffn_moe_topk"): "experts",
    ("ADD", "ffn_moe_out"): "ffn",
    # With a shared expert, this one follows and replaces it.
    ("ADD", "ffn_out"): "ffn",
    ("ADD", "l_out"): "out",
}
OUTSIDE_LAYERS = {"result_norm": "final_norm", "result_output": "logits"}


class Recorder:
    """Copies each stage as llama.cpp computes it. `spoilt` names one to make 2% larger, for llama.cpp to go on from."""

    def __init__(self, tokens: int, spoilt: str | None) -> None:
        self.tokens, self.spoilt = tokens, spoilt
        self.stages: Stages = {}
        self.layer = 0
        # By a node's address: the stage of this layer that it is, or that it is made from alone.
        self.origins: dict[int, str] = {}

    def __call__(self, node: ggml.Tensor) -> None:
        for name, view in self.views(node).items():
            if name == self.spoilt:
                view *= 1.02
            self.stages[name] = view.reshape(self.tokens, -1).copy()

    def views(self, node: ggml.Tensor) -> Stages:
        op = ggml.call("op_desc", C.c_char_p, node).decode()
        if op == "GET_ROWS" and node.src[0].contents.name == b"token_embd.weight":
            return {"embedding": node.array()}
        if node.name.decode() in OUTSIDE_LAYERS:
            return {OUTSIDE_LAYERS[node.name.decode()]: node.array()}
        stage = self.identify(node, op)
        if stage is None:
            return {}
        return {f"layers.{self.layer}.{name}": view for name, view in self.split(stage, node).items()}

    def identify(self, node: ggml.Tensor, op: str) -> str | None:
        sources = [source.contents for source in node.src if source]
        origins = [self.origins.get(C.addressof(source)) for source in sources]
        found = [BY_NAME.get((op, node.name.decode().rpartition("-")[0]))]
        found += [BY_SOURCE.get((op, origin)) for origin in origins]
        for source in sources:
            if weight := re.fullmatch(r"blk\.(\d+)\.(.+?)(\.weight|\.bias)?", source.name.decode()):
                self.layer = int(weight[1])
                found.insert(0, BY_WEIGHT.get(weight[2]))
        stage = next(filter(None, found), None)
        self.origins[C.addressof(node)] = stage or (origins[0] if op in ("RESHAPE", "GET_ROWS", "SILU") else None)
        return stage

    def split(self, stage: str, node: ggml.Tensor) -> Stages:
        """One product gives three of LFM2's stages. Qwen3.5's queries and gates are taken from views of theirs."""
        if stage == "conv.in_proj":
            return dict(zip(("conv.b", "conv.c", "conv.z"), np.split(node.array(), 3, -1)))
        return {} if node.name.startswith(b"Qcur_full") else {stage: node.array()}


def run(llama: Llama, prompt: list[int], generate: int = 0, spoilt: str | None = None) -> Stages:
    llama.on_node = recorder = Recorder(len(prompt), spoilt)
    logits = [llama.decode(prompt)[-1]]
    llama.on_node = None
    if spoilt and spoilt not in recorder.stages:
        raise ValueError(f"there is no stage {spoilt}, only {', '.join(recorder.stages)}")
    while len(logits) < generate:
        logits.append(llama.decode([int(logits[-1].argmax())])[0])
    greedy = {"greedy": np.argmax(logits, -1).astype(np.int32), "greedy_logits": np.stack(logits)} if generate else {}
    return {"input_ids": np.array(prompt, np.int32), **recorder.stages, **greedy}


def write_safetensors(path: str, tensors: Stages) -> None:
    header, end = {}, 0
    for name, array in tensors.items():
        dtype = "I32" if array.dtype == np.int32 else "F32"
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [end, end := end + array.nbytes]}
    text = json.dumps(header).encode()
    with open(path, "wb") as file:
        file.writelines([struct.pack("<Q", len(text)), text, *(array.tobytes() for array in tensors.values())])


def token_list(text: str) -> list[int]:
    return [int(token) for token in text.split(",")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a GGUF file")
    parser.add_argument("output", help="the safetensors file to write")
    parser.add_argument("--tokens", type=token_list, required=True, help="the prompt: 1,2,3")
    parser.add_argument("--generate", type=int, default=0, help="how many greedy tokens to add")
    parser.add_argument("--no-flash-attention", action="store_true")
    parser.add_argument("--spoil", metavar="STAGE", help="make this stage 2%% larger, to see it found")
    given = parser.parse_args()
    try:
        llama = Llama(given.model, len(given.tokens) + given.generate, not given.no_flash_attention)
        write_safetensors(given.output, run(llama, given.tokens, given.generate, given.spoil))
    except (OSError, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
