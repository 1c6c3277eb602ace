import { roundUp } from '@opdiff/harness/dtype';
import type { AttentionMixer, DecoderConfig, FeedForward, Mixer, ModelConfig } from './config.ts';
import { deepseekConfig } from './deepseek-v4.ts';
import { dense, lfm2MoeFfn, qwen3MoeFfn, qwen35MoeFfn } from './feed-forward.ts';
import { attention, gatedDelta, mixers } from './mixers.ts';
import { type FamilyName, refuseOtherMaths } from './other-maths.ts';
import type { Settings } from './settings.ts';

const MODEL_TYPES = [
  'lfm2',
  'lfm2_moe',
  'lfm2_vl',
  'llama',
  'qwen2',
  'qwen3',
  'qwen3_moe',
  'qwen3_5',
  'qwen3_5_text',
  'qwen3_5_moe',
  'qwen3_5_moe_text',
  'deepseek_v4',
] as const;

/** A model whose layers all attend alike. Its vocabulary and its number of layers may be left out of the config. */
interface Transformer extends Pick<DecoderConfig, 'family' | 'hidden'> {
  readonly usualVocab?: number;
  readonly usualLayers?: number;
  readonly full: AttentionMixer;
  ffn(layer: number): FeedForward;
}

function transformer(
  settings: Settings,
  { family, hidden, usualVocab, usualLayers, full, ffn }: Transformer,
): DecoderConfig {
  const layers = mixers(settings, { full_attention: full }, () => 'full_attention', usualLayers);
  return {
    family,
    vocab: settings.size('vocab_size', usualVocab ?? 151_936),
    hidden,
    eps: settings.real('rms_norm_eps', 1e-6, '0 or more'),
    normOffset: 0,
    tied: settings.flag('tie_word_embeddings', false),
    context: settings.context('max_position_embeddings'),
    layers,
    ffn: layers.map((_, layer) => ffn(layer)),
  };
}

function llama(settings: Settings): DecoderConfig {
  const hidden = settings.size('hidden_size', 4096);
  const full = attention(settings, { heads: 32, theta: 10_000, headDim: (heads) => Math.floor(hidden / heads) });
  return transformer(settings, {
    family: 'llama',
    hidden,
    usualVocab: 32_000,
    full: { ...full, normed: false },
    ffn: () => dense(settings.size('intermediate_size', 11_008), settings.flag('mlp_bias', false)),
  });
}

function qwen2(settings: Settings): DecoderConfig {
  const hidden = settings.size('hidden_size', 4096);
  const headDim = (heads: number): number => Math.floor(hidden / heads);
  const full = attention(settings, { heads: 32, kvHeads: 32, theta: 10_000, headDim });
  return transformer(settings, {
    family: 'qwen2',
    hidden,
    // Whatever `attention_bias` says, as in transformers.
    full: { ...full, normed: false, qkvBias: true, outputBias: false },
    ffn: () => dense(settings.size('intermediate_size', 22_016)),
  });
}

function qwen3(settings: Settings): DecoderConfig {
  return transformer(settings, {
    family: 'qwen3',
    hidden: settings.size('hidden_size', 4096),
    full: attention(settings, { heads: 32, kvHeads: 32, theta: 10_000, headDim: () => 128 }),
    ffn: () => dense(settings.size('intermediate_size', 22_016)),
  });
}

function qwen3Moe(settings: Settings): DecoderConfig {
  const hidden = settings.size('hidden_size', 2048);
  return transformer(settings, {
    family: 'qwen3',
    hidden,
    usualLayers: 24,
    full: attention(settings, { heads: 32, kvHeads: 4, theta: 10_000, headDim: (heads) => Math.floor(hidden / heads) }),
    ffn: (layer) => qwen3MoeFfn(settings, layer),
  });
}

/** LFM2's config gives a nominal width, from which the real one follows. */
function lfm2Width(settings: Settings): number {
  const nominal = settings.size(settings.spelling('block_ff_dim', 'intermediate_size'), 12_288);
  if (!settings.flag('block_auto_adjust_ff_dim', true)) return nominal;
  const adjusted = Math.floor((2 * nominal) / 3);
  if (settings.raw('block_ffn_dim_multiplier') === null) return adjusted;
  const scaled = Math.floor(settings.real('block_ffn_dim_multiplier', 1) * adjusted);
  return roundUp(scaled, settings.size('block_multiple_of', 256));
}

function lfm2(settings: Settings, hasExperts = false): DecoderConfig {
  settings.only('block_use_swiglu', true);
  settings.only('conv_causal', true);
  const hidden = settings.size('hidden_size', hasExperts ? 2048 : 2560);
  const full = attention(settings, {
    heads: 32,
    kvHeads: 8,
    theta: 1e6,
    headDim: (heads) => Math.floor(hidden / heads),
  });
  const conv: Mixer = {
    kind: 'conv',
    width: settings.size('conv_L_cache', 3, { min: 2 }),
    bias: settings.flag('conv_bias', false),
  };
  const attends = (layer: number): boolean =>
    !settings.has('full_attn_idxs') || settings.sizes('full_attn_idxs').includes(layer);
  const layers = mixers(settings, { conv, full_attention: full }, (layer) =>
    attends(layer) ? 'full_attention' : 'conv',
  );
  return {
    family: 'lfm2',
    vocab: settings.size('vocab_size', 65_536),
    hidden,
    eps: settings.real('norm_eps', 1e-5, '0 or more'),
    normOffset: 0,
    tied: settings.flag(settings.spelling('tie_embedding', 'tie_word_embeddings'), true),
    context: settings.context('max_position_embeddings'),
    layers,
    ffn: layers.map((_, layer) => (hasExperts ? lfm2MoeFfn(settings, layer) : dense(lfm2Width(settings)))),
  };
}

/** The text tower. Whether its head is tied is for the whole model to say. */
function lfm2Vl(top: Settings): DecoderConfig {
  const text = top.section('text_config');
  const type = text.oneOf('model_type', ['lfm2', 'lfm2_moe'], 'lfm2');
  refuseOtherMaths(text, type);
  const tied = top.flag(top.spelling('tie_embedding', 'tie_word_embeddings'), true);
  return { ...lfm2(text, type === 'lfm2_moe'), tied };
}

/** In the published form the text model's keys are nested. MLX also takes them at the top level. */
function qwen35(top: Settings, type: string): DecoderConfig {
  const hasExperts = type.includes('_moe');
  const text = !type.endsWith('_text') && top.has('text_config') ? top.section('text_config') : top;
  refuseOtherMaths(text, hasExperts ? 'qwen3_5_moe' : 'qwen3_5');
  text.only('attn_output_gate', true);
  text.only('output_gate_type', 'swish', 'silu');
  const usual = hasExperts ? { hidden: 2048, kvHeads: 2, layers: 40 } : { hidden: 4096, kvHeads: 4, layers: 32 };
  const full = attention(text, {
    heads: 16,
    kvHeads: usual.kvHeads,
    theta: 10_000,
    rotaryFactor: 0.25,
    headDim: () => 256,
  });
  const byType = { linear_attention: gatedDelta(text), full_attention: { ...full, gated: true } };
  const attends = (layer: number): boolean => (layer + 1) % text.size('full_attention_interval', 4) === 0;
  const layers = mixers(
    text,
    byType,
    (layer) => (attends(layer) ? 'full_attention' : 'linear_attention'),
    usual.layers,
  );
  return {
    family: 'qwen3_5',
    vocab: text.size('vocab_size', 248_320),
    hidden: text.size('hidden_size', usual.hidden),
    eps: text.real('rms_norm_eps', 1e-6, '0 or more'),
    normOffset: 1,
    // transformers reads the outer flag, and MLX the inner one.
    tied: [top, text].some((place) => place.flag('tie_word_embeddings', false)),
    context: text.context('max_position_embeddings'),
    layers,
    ffn: layers.map(() => (hasExperts ? qwen35MoeFfn(text) : dense(text.size('intermediate_size', 12_288)))),
  };
}

/** Reads a config.json. */
export function huggingFaceConfig(settings: Settings): ModelConfig {
  const type = settings.oneOf('model_type', MODEL_TYPES);
  refuseOtherMaths(settings, type.replace(/_text$/, '') as FamilyName);
  if (type === 'lfm2' || type === 'lfm2_moe') return lfm2(settings, type === 'lfm2_moe');
  if (type === 'lfm2_vl') return lfm2Vl(settings);
  if (type === 'llama') return llama(settings);
  if (type === 'qwen2') return qwen2(settings);
  if (type === 'qwen3_moe') return qwen3Moe(settings);
  if (type === 'qwen3') return qwen3(settings);
  if (type === 'deepseek_v4') return deepseekConfig(settings);
  return qwen35(settings, type);
}
