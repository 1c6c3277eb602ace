import type { AttentionMixer, DecoderConfig, DeltaMixer, Mixer } from './config.ts';
import { turnedChannels } from './rope.ts';
import type { Settings } from './settings.ts';

export const ARCHITECTURES = { lfm2: 'lfm2', qwen3: 'qwen3', qwen3_5: 'qwen35' } as const;

export function ggufFamily(metadata: Settings): DecoderConfig['family'] {
  const architecture = metadata.oneOf('general.architecture', Object.values(ARCHITECTURES));
  return architecture === 'qwen35' ? 'qwen3_5' : architecture;
}

/** A key that holds one number for all layers, or one for each. */
function byLayer(settings: Settings, key: string, layer: number, byDefault?: number): number {
  if (!Array.isArray(settings.raw(key))) return settings.size(key, byDefault, { min: 0 });
  const value = settings.sizes(key)[layer];
  if (value === undefined) throw settings.error(key, `has no entry for layer ${layer}`);
  return value;
}

/**
 * llama.cpp deals Qwen3.5's pairs in turn to three position axes, each up to the size of its section. The other pairs
 * get a fourth axis, which is 0 for text. The published sections leave none to it.
 */
function stillPairs(settings: Settings, dims: number): number[] | undefined {
  const key = 'rope.dimension_sections';
  if (!settings.has(key)) return undefined;
  const sections = settings.sizes(key);
  const total = sections.reduce((sum, size) => sum + size, 0);
  if (sections.length < 3 || total === 0) throw settings.error(key, 'must hold 3 or 4 sizes, not all 0');
  const isStill = (pair: number): boolean => pair % total >= 3 * sections[(pair % total) % 3];
  const still = [...new Array(dims / 2).keys()].filter(isStill);
  return still.length > 0 ? still : undefined;
}

function attention(settings: Settings, layer: number, isQwen35: boolean): AttentionMixer {
  const heads = settings.size('attention.head_count');
  const kvHeads = byLayer(settings, 'attention.head_count_kv', layer, heads);
  settings.multiple('attention.head_count', heads, 'attention.head_count_kv', kvHeads);
  const headDim = settings.size('attention.key_length', Math.floor(settings.size('embedding_length') / heads));
  settings.only('attention.value_length', headDim);
  const dimsKey = 'rope.dimension_count';
  const dims = turnedChannels(settings, dimsKey, settings.size(dimsKey, headDim), headDim);
  const rope = {
    dims,
    theta: settings.real('rope.freq_base', 10_000),
    stillPairs: isQwen35 ? stillPairs(settings, dims) : undefined,
  };
  return { kind: 'attention', heads, kvHeads, headDim, rope, gated: isQwen35 };
}

function gatedDelta(settings: Settings): DeltaMixer {
  const keyHeads = settings.size('ssm.group_count');
  const valueHeads = settings.size('ssm.time_step_rank');
  const inner = settings.size('ssm.inner_size');
  settings.multiple('ssm.time_step_rank', valueHeads, 'ssm.group_count', keyHeads);
  settings.multiple('ssm.inner_size', inner, 'ssm.time_step_rank', valueHeads);
  return {
    kind: 'delta',
    keyHeads,
    valueHeads,
    keyDim: settings.size('ssm.state_size'),
    valueDim: inner / valueHeads,
    convWidth: settings.size('ssm.conv_kernel', undefined, { min: 2 }),
    dialect: 'gguf',
  };
}

/** Qwen3.5 lists its delta layers, or else gives the period of its attention layers. */
function isRecurrent(settings: Settings, layer: number): boolean {
  const key = 'attention.recurrent_layers';
  if (!settings.has(key)) return (layer + 1) % settings.size('full_attention_interval', 4) !== 0;
  return Boolean(settings.perLayer(key, settings.layerCount('block_count'), [true, false, 1, 0])[layer]);
}

function mixer(family: DecoderConfig['family'], settings: Settings, layer: number): Mixer {
  if (family === 'lfm2' && byLayer(settings, 'attention.head_count_kv', layer) === 0) {
    return { kind: 'conv', width: settings.size('shortconv.l_cache', undefined, { min: 2 }), bias: false };
  }
  if (family === 'qwen3_5' && isRecurrent(settings, layer)) return gatedDelta(settings);
  return attention(settings, layer, family === 'qwen3_5');
}

/** Reads a GGUF file's metadata. The rest it tells through its tensors, not through a key. */
export function ggufConfig(metadata: Settings, { vocab, tied }: Pick<DecoderConfig, 'vocab' | 'tied'>): DecoderConfig {
  const family = ggufFamily(metadata);
  const settings = metadata.under(ARCHITECTURES[family]);
  settings.only('rope.scaling.type', 'none');
  // With a factor and no type, llama.cpp scales linearly.
  if (!settings.has('rope.scaling.type')) settings.only('rope.scaling.factor', 0, 1);
  settings.only('rope.scale_linear', 0, 1);
  // llama.cpp scales cos and sin by this, whatever the type.
  settings.only('rope.scaling.attn_factor', 1);
  settings.only('attention.sliding_window', 0);
  settings.only('attention.indexer.key_length', 0);
  settings.only('attention.causal', true);
  settings.only('expert_count', 0);
  const blocks = settings.layerCount('block_count');
  const count = blocks - settings.size('nextn_predict_layers', 0, { min: 0, max: blocks - 1 });
  return {
    family,
    vocab,
    tied,
    hidden: settings.size('embedding_length'),
    ffn: settings.size('feed_forward_length'),
    eps: settings.real('attention.layer_norm_rms_epsilon', undefined, '0 or more'),
    // Conversion has added Qwen3.5's 1 to the weights.
    normOffset: 0,
    context: settings.context('context_length'),
    layers: Array.from({ length: count }, (_, layer) => mixer(family, settings, layer)),
  };
}
