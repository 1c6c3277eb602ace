import type { AttentionMixer, DecoderConfig, DeltaMixer, FeedForward, Mixer } from './config.ts';
import { dense, softmaxExperts } from './feed-forward.ts';
import { turnedChannels } from './rope.ts';
import { ggufScaling } from './rope-scaling.ts';
import type { Settings } from './settings.ts';

type FamilyName = DecoderConfig['family'];

/** By architecture. Those with experts end in `moe`. */
const FAMILIES = {
  lfm2: 'lfm2',
  lfm2moe: 'lfm2',
  llama: 'llama',
  qwen2: 'qwen2',
  qwen3: 'qwen3',
  qwen3moe: 'qwen3',
  qwen35: 'qwen3_5',
  qwen35moe: 'qwen3_5',
} as const;
const ARCHITECTURES = Object.keys(FAMILIES) as (keyof typeof FAMILIES)[];

/** The value of `expert_gating_func` for each scoring. */
export const GATING = { softmax: 1, sigmoid: 2 } as const;

/** What a file tells through its tensors, not through a key. */
export interface TensorFacts extends Pick<DecoderConfig, 'vocab' | 'tied'> {
  readonly qkvBias: boolean;
  readonly outputBias: boolean;
  readonly ffnBias: boolean;
  readonly ropeDivisors: boolean;
}

export function ggufArchitecture(metadata: Settings): keyof typeof FAMILIES {
  return metadata.oneOf('general.architecture', ARCHITECTURES);
}

export function architectureOf({ family, ffn }: DecoderConfig): string {
  return family.replace('_', '') + (ffn.some(({ kind }) => kind === 'experts') ? 'moe' : '');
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

function attention(settings: Settings, layer: number, family: FamilyName, facts: TensorFacts): AttentionMixer {
  const [isQwen35, isLlama] = [family === 'qwen3_5', family === 'llama'];
  const isPlain = isLlama || family === 'qwen2';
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
    ...ggufScaling(settings),
    storedDivisors: isLlama && facts.ropeDivisors,
  };
  return {
    kind: 'attention',
    heads,
    kvHeads,
    headDim,
    rope,
    gated: isQwen35,
    normed: !isPlain,
    qkvBias: isPlain && facts.qkvBias,
    outputBias: isLlama && facts.outputBias,
    pairing: isLlama ? 'interleaved' : 'half',
  };
}

function gatedDelta(settings: Settings): DeltaMixer {
  // Ollama's key. Without it, the heads are in llama.cpp's order.
  settings.only('ssm.v_head_reordered', true);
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

function mixer(settings: Settings, layer: number, family: FamilyName, facts: TensorFacts): Mixer {
  if (family === 'lfm2' && byLayer(settings, 'attention.head_count_kv', layer) === 0) {
    return { kind: 'conv', width: settings.size('shortconv.l_cache', undefined, { min: 2 }), bias: false };
  }
  if (family === 'qwen3_5' && isRecurrent(settings, layer)) return gatedDelta(settings);
  return attention(settings, layer, family, facts);
}

function experts(settings: Settings, layer: number, family: FamilyName): FeedForward {
  const isLfm2 = family === 'lfm2';
  if (isLfm2 && layer < settings.size('leading_dense_block_count', 0, { min: 0 })) {
    return dense(settings.size('feed_forward_length'));
  }
  settings.only('expert_weights_scale', 0, 1);
  // The second is Ollama's name for it.
  for (const key of ['expert_weights_norm', 'norm_top_k_prob']) settings.only(key, true);
  settings.only('expert_group_count', 0, 1);
  settings.only('expert_gating_func', isLfm2 ? GATING.sigmoid : GATING.softmax);
  const count = settings.size('expert_count');
  const picks = settings.size('expert_used_count', undefined, { max: count });
  const routed = softmaxExperts({ count, picks, width: settings.size('expert_feed_forward_length') });
  // llama.cpp adds no eps to the sum of LFM2's scores.
  if (isLfm2) return { ...routed, scoring: 'sigmoid', bias: true };
  return family === 'qwen3_5' ? { ...routed, sharedWidth: settings.size('expert_shared_feed_forward_length') } : routed;
}

/** Reads a GGUF file's metadata. */
export function ggufConfig(metadata: Settings, facts: TensorFacts): DecoderConfig {
  const architecture = ggufArchitecture(metadata);
  const [family, hasExperts] = [FAMILIES[architecture], architecture.endsWith('moe')];
  const settings = metadata.under(architecture);
  settings.only('attention.scale', 0);
  settings.only('attention.sliding_window', 0);
  settings.only('attention.indexer.key_length', 0);
  settings.only('attention.causal', true);
  if (!hasExperts) settings.only('expert_count', 0);
  const blocks = settings.layerCount('block_count');
  const count = blocks - settings.size('nextn_predict_layers', 0, { min: 0, max: blocks - 1 });
  const ffn = (layer: number): FeedForward =>
    hasExperts
      ? experts(settings, layer, family)
      : dense(settings.size('feed_forward_length'), family === 'llama' && facts.ffnBias);
  return {
    family,
    vocab: facts.vocab,
    tied: facts.tied,
    hidden: settings.size('embedding_length'),
    eps: settings.real('attention.layer_norm_rms_epsilon', undefined, '0 or more'),
    // Conversion has added Qwen3.5's 1 to the weights.
    normOffset: 0,
    context: settings.context('context_length'),
    layers: Array.from({ length: count }, (_, layer) => mixer(settings, layer, family, facts)),
    ffn: Array.from({ length: count }, (_, layer) => ffn(layer)),
  };
}
