import { roundUp } from '@opdiff/harness/dtype';
import { relativePresets } from './relatives.ts';
import { type Preset, TINY, TINY_EPS, TINY_ROPE } from './tiny.ts';

const FLASH_LAYERS = 43;

const LFM2 = { model_type: 'lfm2', architectures: ['Lfm2ForCausalLM'] };
const QWEN3 = { model_type: 'qwen3', architectures: ['Qwen3ForCausalLM'] };
const QWEN35 = { model_type: 'qwen3_5_text', architectures: ['Qwen3_5ForCausalLM'] };
const DEEPSEEK_V4 = { model_type: 'deepseek_v4', architectures: ['DeepseekV4ForCausalLM'], num_key_value_heads: 1 };

/** Tiny models have one layer of each kind, and widen where quant blocks need longer rows. */
const MAIN_PRESETS: Readonly<Record<string, Preset>> = {
  // A convolution layer and an attention layer.
  'lfm2-tiny': (block) => ({
    ...LFM2,
    ...TINY,
    hidden_size: roundUp(64, block),
    intermediate_size: roundUp(96, block),
    block_auto_adjust_ff_dim: false,
    num_hidden_layers: 2,
    layer_types: ['conv', 'full_attention'],
    num_attention_heads: 4,
    num_key_value_heads: 2,
    conv_L_cache: 3,
    // Quantized models are GGUF models, which have no biases.
    conv_bias: block === 1,
    norm_eps: TINY_EPS,
    rope_parameters: TINY_ROPE,
    tie_word_embeddings: true,
  }),
  // Two attention layers.
  'qwen3-tiny': (block) => ({
    ...QWEN3,
    ...TINY,
    hidden_size: roundUp(48, block),
    intermediate_size: roundUp(80, block),
    num_hidden_layers: 2,
    num_attention_heads: 4,
    num_key_value_heads: 2,
    head_dim: roundUp(128, block) / 4,
    rms_norm_eps: TINY_EPS,
    rope_parameters: TINY_ROPE,
    tie_word_embeddings: false,
  }),
  // A gated delta layer and a gated attention layer.
  'qwen3.5-tiny': (block) => ({
    ...QWEN35,
    ...TINY,
    hidden_size: roundUp(64, block),
    intermediate_size: roundUp(96, block),
    num_hidden_layers: 2,
    layer_types: ['linear_attention', 'full_attention'],
    num_attention_heads: 4,
    num_key_value_heads: 2,
    head_dim: 64,
    linear_num_key_heads: 2,
    linear_num_value_heads: 4,
    linear_key_head_dim: roundUp(64, block) / 4,
    linear_value_head_dim: block === 1 ? 24 : roundUp(64, block) / 4,
    linear_conv_kernel_dim: 4,
    rms_norm_eps: TINY_EPS,
    rope_parameters: { ...TINY_ROPE, partial_rotary_factor: 0.25, mrope_section: [3, 3, 2] },
    tie_word_embeddings: true,
  }),
  // A sliding layer with hashed experts, then a compressed-sparse and a heavily compressed one.
  'deepseek-v4-tiny': (block) => ({
    ...DEEPSEEK_V4,
    ...TINY,
    hidden_size: roundUp(32, block),
    num_hidden_layers: 3,
    layer_types: ['sliding_attention', 'compressed_sparse_attention', 'heavily_compressed_attention'],
    mlp_layer_types: ['hash_moe', 'moe', 'moe'],
    compress_rates: { compressed_sparse_attention: 4, heavily_compressed_attention: 8 },
    sliding_window: 6,
    num_attention_heads: 4,
    head_dim: roundUp(64, block) / 2,
    qk_rope_head_dim: 8,
    q_lora_rank: roundUp(24, block),
    o_groups: 2,
    o_lora_rank: roundUp(24, block) / 2,
    index_n_heads: 8,
    index_head_dim: 16,
    index_topk: 3,
    n_routed_experts: 6,
    num_experts_per_tok: 2,
    moe_intermediate_size: roundUp(28, block),
    swiglu_limit: 1.5,
    rms_norm_eps: TINY_EPS,
    hc_eps: TINY_EPS,
    rope_theta: 1000,
    compress_rope_theta: 4000,
    rope_scaling: { type: 'yarn', factor: 16, original_max_position_embeddings: 256, beta_fast: 8, beta_slow: 1 },
  }),
  'lfm2-350m': () => ({
    ...LFM2,
    vocab_size: 65_536,
    hidden_size: 1024,
    block_ff_dim: 6656,
    num_hidden_layers: 16,
    full_attn_idxs: [2, 5, 8, 10, 12, 14],
    num_attention_heads: 16,
    num_key_value_heads: 8,
    norm_eps: 1e-5,
    rope_theta: 1e6,
    max_position_embeddings: 128_000,
    tie_word_embeddings: true,
  }),
  'qwen3-0.6b': () => ({
    ...QWEN3,
    vocab_size: 151_936,
    hidden_size: 1024,
    intermediate_size: 3072,
    num_hidden_layers: 28,
    num_attention_heads: 16,
    num_key_value_heads: 8,
    head_dim: 128,
    rope_theta: 1e6,
    max_position_embeddings: 40_960,
    tie_word_embeddings: true,
  }),
  'qwen3.5-0.8b': () => ({
    ...QWEN35,
    vocab_size: 248_320,
    hidden_size: 1024,
    intermediate_size: 3584,
    num_hidden_layers: 24,
    full_attention_interval: 4,
    num_attention_heads: 8,
    num_key_value_heads: 2,
    head_dim: 256,
    linear_num_key_heads: 16,
    linear_num_value_heads: 16,
    rope_parameters: { rope_type: 'default', rope_theta: 1e7, partial_rotary_factor: 0.25 },
    max_position_embeddings: 262_144,
    tie_word_embeddings: true,
  }),
  // The dimensions of DeepSeek-V4-Flash, with 16 of its 256 experts.
  'deepseek-v4-flash': () => ({
    ...DEEPSEEK_V4,
    vocab_size: 129_280,
    hidden_size: 4096,
    num_hidden_layers: FLASH_LAYERS,
    compress_ratios: Array.from({ length: FLASH_LAYERS }, (_, layer) => (layer < 2 ? 0 : [4, 128][layer % 2])),
    num_hash_layers: 3,
    n_routed_experts: 16,
    rope_scaling: { type: 'yarn', factor: 16, original_max_position_embeddings: 65_536, beta_fast: 32, beta_slow: 1 },
    max_position_embeddings: 1_048_576,
  }),
};

export const PRESETS: Readonly<Record<string, Preset>> = { ...MAIN_PRESETS, ...relativePresets(MAIN_PRESETS) };

/** What runs when no model is named. */
export const TINY_PRESETS = Object.keys(MAIN_PRESETS).filter((name) => name.endsWith('-tiny'));
