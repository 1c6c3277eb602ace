import type { GgufValue } from '@opdiff/checkpoints/checkpoint';
import type { DecoderConfig, FeedForward, Mixer, RopeConfig } from '../config/config.ts';
import { architectureOf, GATING } from '../config/gguf.ts';

type Metadata = Record<string, GgufValue>;

function u32(value: number): GgufValue {
  return { type: 'u32', value };
}

/** Llama 3's scaling is a tensor. */
function scalingKeys({ scaling }: RopeConfig): Metadata {
  if (scaling === undefined || scaling.kind === 'llama3') return {};
  return {
    'rope.scaling.type': scaling.kind,
    'rope.scaling.factor': { type: 'f32', value: scaling.factor },
    ...(scaling.kind !== 'linear' && { 'rope.scaling.original_context_length': u32(scaling.originalContext) }),
  };
}

function ffnKeys(ffn: FeedForward, config: DecoderConfig): Metadata {
  if (ffn.kind === 'dense') return { feed_forward_length: u32(ffn.width) };
  return {
    expert_count: u32(ffn.count),
    expert_used_count: u32(ffn.picks),
    expert_feed_forward_length: u32(ffn.width),
    expert_gating_func: u32(GATING[ffn.scoring]),
    leading_dense_block_count: u32(config.ffn.findIndex(({ kind }) => kind === 'experts')),
    ...(ffn.sharedWidth !== undefined && { expert_shared_feed_forward_length: u32(ffn.sharedWidth) }),
  };
}

function mixerKeys(mixer: Mixer, { family, layers }: DecoderConfig): Metadata {
  if (mixer.kind === 'conv') return { 'shortconv.l_cache': u32(mixer.width) };
  if (mixer.kind === 'delta') {
    return {
      full_attention_interval: u32(layers.findIndex(({ kind }) => kind === 'attention') + 1),
      'ssm.conv_kernel': u32(mixer.convWidth),
      'ssm.state_size': u32(mixer.keyDim),
      'ssm.group_count': u32(mixer.keyHeads),
      'ssm.time_step_rank': u32(mixer.valueHeads),
      'ssm.inner_size': u32(mixer.valueHeads * mixer.valueDim),
    };
  }
  const kvHeads = layers.map((layer) => (layer.kind === 'attention' ? layer.kvHeads : 0));
  // Pair i goes to position axis i % 3. With any other split llama.cpp leaves some pairs unturned.
  const axisPairs = [0, 1, 2].map((axis) => Math.ceil((mixer.rope.dims / 2 - axis) / 3));
  const sections: GgufValue = { type: 'i32', value: [...axisPairs, 0] };
  return {
    'attention.head_count': u32(mixer.heads),
    'attention.head_count_kv': family === 'lfm2' ? { type: 'i32', value: kvHeads } : u32(mixer.kvHeads),
    'attention.key_length': u32(mixer.headDim),
    'attention.value_length': u32(mixer.headDim),
    'rope.dimension_count': u32(mixer.rope.dims),
    'rope.freq_base': { type: 'f32', value: mixer.rope.theta },
    ...scalingKeys(mixer.rope),
    ...(family === 'qwen3_5' ? { 'rope.dimension_sections': sections } : {}),
  };
}

/** The keys that llama.cpp needs for a model without a tokenizer. */
export function ggufMetadata(name: string, config: DecoderConfig): Metadata {
  const architecture = architectureOf(config);
  const keys: Metadata = Object.assign(
    {
      block_count: u32(config.layers.length),
      context_length: u32(config.context ?? 4096),
      vocab_size: u32(config.vocab),
      embedding_length: u32(config.hidden),
      'attention.layer_norm_rms_epsilon': { type: 'f32', value: config.eps },
    },
    ...config.layers.map((mixer) => mixerKeys(mixer, config)),
    ...config.ffn.map((ffn) => ffnKeys(ffn, config)),
  );
  return {
    'general.architecture': architecture,
    'general.name': name,
    ...Object.fromEntries(Object.entries(keys).map(([key, value]) => [`${architecture}.${key}`, value])),
    'tokenizer.ggml.model': 'none',
  };
}

/** The metadata as a reader gets it back. */
export function asRead(metadata: Readonly<Metadata>): Record<string, unknown> {
  const plain = (entry: GgufValue): unknown => {
    if (typeof entry !== 'object' || !('type' in entry)) return entry;
    return entry.type === 'f32' ? Math.fround(entry.value as number) : entry.value;
  };
  return Object.fromEntries(Object.entries(metadata).map(([key, entry]) => [key, plain(entry)]));
}
