import type { DecoderConfig } from '../config/config.ts';

type FamilyName = DecoderConfig['family'];

/** Only GGUF has this tensor. */
export const ROPE_DIVISORS = 'rope_freqs.weight';

const GLOBAL_NAMES: Readonly<Record<string, string>> = {
  'model.embed_tokens.weight': 'token_embd.weight',
  'model.norm.weight': 'output_norm.weight',
  'model.embedding_norm.weight': 'token_embd_norm.weight',
  'lm_head.weight': 'output.weight',
  [ROPE_DIVISORS]: ROPE_DIVISORS,
};

/** Without `.weight` or `.bias`, which both sides have or lack together. */
const LAYER_NAMES: Readonly<Record<string, string>> = {
  input_layernorm: 'attn_norm',
  operator_norm: 'attn_norm',
  post_attention_layernorm: 'ffn_norm',
  ffn_norm: 'ffn_norm',
  'mlp.gate_proj': 'ffn_gate',
  'mlp.up_proj': 'ffn_up',
  'mlp.down_proj': 'ffn_down',
  'feed_forward.w1': 'ffn_gate',
  'feed_forward.w3': 'ffn_up',
  'feed_forward.w2': 'ffn_down',
  'mlp.gate': 'ffn_gate_inp',
  'feed_forward.gate': 'ffn_gate_inp',
  'feed_forward.expert_bias': 'exp_probs_b.bias',
  'mlp.shared_expert_gate': 'ffn_gate_inp_shexp',
  'mlp.shared_expert.gate_proj': 'ffn_gate_shexp',
  'mlp.shared_expert.up_proj': 'ffn_up_shexp',
  'mlp.shared_expert.down_proj': 'ffn_down_shexp',
  'self_attn.q_proj': 'attn_q',
  'self_attn.k_proj': 'attn_k',
  'self_attn.v_proj': 'attn_v',
  'self_attn.o_proj': 'attn_output',
  'self_attn.out_proj': 'attn_output',
  'self_attn.q_norm': 'attn_q_norm',
  'self_attn.q_layernorm': 'attn_q_norm',
  'self_attn.k_norm': 'attn_k_norm',
  'self_attn.k_layernorm': 'attn_k_norm',
  'conv.in_proj': 'shortconv.in_proj',
  'conv.conv': 'shortconv.conv',
  'conv.out_proj': 'shortconv.out_proj',
  'linear_attn.in_proj_qkv': 'attn_qkv',
  'linear_attn.in_proj_z': 'attn_gate',
  'linear_attn.in_proj_a': 'ssm_alpha',
  'linear_attn.in_proj_b': 'ssm_beta',
  'linear_attn.conv1d': 'ssm_conv1d',
  'linear_attn.A_log': 'ssm_a',
  'linear_attn.dt_bias': 'ssm_dt.bias',
  'linear_attn.norm': 'ssm_norm',
  'linear_attn.out_proj': 'ssm_out',
};

/** The name that llama.cpp's converter gives a Hugging Face tensor. An expert is `stack[index]`. */
export function ggufName(family: FamilyName, name: string): string {
  const inLayer = /^model\.layers\.(\d+)\.(.+?)(\.weight|\.bias)?$/.exec(name);
  if (inLayer === null) return GLOBAL_NAMES[name];
  const [, layer, stem, suffix = ''] = inLayer;
  const expert = /^(\w+)\.experts\.(\d+)\.(\w+)$/.exec(stem);
  if (expert) return `blk.${layer}.${LAYER_NAMES[`${expert[1]}.${expert[3]}`]}_exps.weight[${expert[2]}]`;
  const renamed =
    family === 'qwen3_5' && stem === 'post_attention_layernorm' ? 'post_attention_norm' : LAYER_NAMES[stem];
  return `blk.${layer}.${renamed}${suffix}`;
}
