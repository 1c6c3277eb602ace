import { roundUp } from '@opdiff/harness/dtype';
import { type ConfigJson, type Preset, TINY, TINY_EPS, TINY_ROPE } from './tiny.ts';

/** Two attention layers. */
function decoder(model_type: string, name: string, block: number): ConfigJson {
  return {
    model_type,
    architectures: [`${name}ForCausalLM`],
    ...TINY,
    hidden_size: roundUp(64, block),
    intermediate_size: roundUp(80, block),
    num_hidden_layers: 2,
    num_attention_heads: 4,
    num_key_value_heads: 2,
    rms_norm_eps: TINY_EPS,
    rope_parameters: TINY_ROPE,
    tie_word_embeddings: false,
  };
}

function experts(block: number): ConfigJson {
  return { num_experts: 5, num_experts_per_tok: 2, moe_intermediate_size: roundUp(28, block) };
}

/** Tiny models of the main families' relatives. An option that GGUF cannot hold is off where `block` is not 1. */
export function relativePresets(main: Readonly<Record<string, Preset>>): Record<string, Preset> {
  return {
    // Llama 3: some pairs of its rope keep their speed, some slow down, and some lie between.
    'llama-tiny': (block) => ({
      ...decoder('llama', 'Llama', block),
      head_dim: roundUp(96, block) / 4,
      rope_parameters: {
        ...TINY_ROPE,
        rope_type: 'llama3',
        factor: 8,
        original_max_position_embeddings: 64,
        low_freq_factor: 1,
        high_freq_factor: 4,
      },
      tie_word_embeddings: true,
    }),
    // A key for each head, linear scaling, and every bias.
    'llama2-tiny': (block) => ({
      ...decoder('llama', 'Llama', block),
      num_key_value_heads: 4,
      attention_bias: true,
      mlp_bias: true,
      rope_parameters: { ...TINY_ROPE, rope_type: 'linear', factor: 2 },
    }),
    'qwen2-tiny': (block) => decoder('qwen2', 'Qwen2', block),
    'qwen3-yarn-tiny': (block) => ({
      ...main['qwen3-tiny'](block),
      rope_parameters: { ...TINY_ROPE, rope_type: 'yarn', factor: 16, original_max_position_embeddings: 256 },
    }),
    'qwen3-moe-tiny': (block) => ({
      ...decoder('qwen3_moe', 'Qwen3Moe', block),
      ...experts(block),
      head_dim: roundUp(128, block) / 4,
      norm_topk_prob: true,
    }),
    'qwen3.5-moe-tiny': (block) => ({
      ...main['qwen3.5-tiny'](block),
      model_type: 'qwen3_5_moe_text',
      architectures: ['Qwen3_5MoeForCausalLM'],
      ...experts(block),
      shared_expert_intermediate_size: roundUp(40, block),
    }),
    // A convolution layer with a dense feed-forward, and an attention layer with experts.
    'lfm2-moe-tiny': (block) => ({
      ...main['lfm2-tiny'](block),
      model_type: 'lfm2_moe',
      architectures: ['Lfm2MoeForCausalLM'],
      conv_bias: false,
      ...experts(block),
      num_dense_layers: 1,
      use_expert_bias: true,
      norm_topk_prob: true,
      routed_scaling_factor: block === 1 ? 1.5 : 1,
    }),
  };
}
