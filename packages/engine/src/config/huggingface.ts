import { roundUp } from '@opdiff/harness/dtype';
import type { AttentionMixer, DecoderConfig, DeltaMixer, Mixer, ModelConfig, RopeConfig } from './config.ts';
import { deepseekConfig } from './deepseek-v4.ts';
import { refuseOtherMaths } from './other-maths.ts';
import { readRopeSection, ropeType, turnedChannels } from './rope.ts';
import type { Settings } from './settings.ts';

const MODEL_TYPES = ['lfm2', 'qwen3', 'qwen3_5', 'qwen3_5_text', 'deepseek_v4'] as const;

/** What transformers assumes for a key that is left out. */
interface AttentionDefaults {
  readonly heads: number;
  readonly kvHeads: number;
  readonly theta: number;
  /** Only a family that has it may turn part of a head. */
  readonly rotaryFactor?: number;
  headDim(heads: number): number;
}

function plainRope(
  settings: Settings,
  section: Settings,
  headDim: number,
  { theta, rotaryFactor }: AttentionDefaults,
): RopeConfig {
  ropeType(section, []);
  // Other families nest a rope for each type of layer here.
  section.only('full_attention');
  const holding = (key: string): Settings => (section.has(key) ? section : settings);
  const factorKey = 'partial_rotary_factor';
  if (rotaryFactor === undefined) holding(factorKey).only(factorKey, 1);
  const dims = Math.floor(headDim * holding(factorKey).real(factorKey, rotaryFactor ?? 1));
  return {
    dims: turnedChannels(holding(factorKey), rotaryFactor ? factorKey : 'head_dim', dims, headDim),
    theta: holding('rope_theta').real('rope_theta', theta),
  };
}

function attention(settings: Settings, defaults: AttentionDefaults): AttentionMixer {
  const heads = settings.size('num_attention_heads', defaults.heads);
  const kvHeads = settings.size(
    'num_key_value_heads',
    settings.raw('num_key_value_heads') === null ? heads : defaults.kvHeads,
  );
  settings.multiple('num_attention_heads', heads, 'num_key_value_heads', kvHeads);
  const headDim = settings.size('head_dim', defaults.headDim(heads));
  const rope = readRopeSection(settings, (section) => plainRope(settings, section, headDim, defaults));
  return { kind: 'attention', heads, kvHeads, headDim, rope, gated: false };
}

/** Each layer's mixer: by `layer_types`, or else by the family's older way to say it. */
function mixers(
  settings: Settings,
  byType: Readonly<Record<string, Mixer>>,
  typeOf: (layer: number) => string,
): Mixer[] {
  const count = settings.layerCount('num_hidden_layers', 32);
  const types = settings.has('layer_types')
    ? settings.perLayer('layer_types', count, Object.keys(byType))
    : Array.from({ length: count }, (_, layer) => typeOf(layer));
  return types.map((type) => byType[type]);
}

function qwen3(settings: Settings): DecoderConfig {
  const full = attention(settings, { heads: 32, kvHeads: 32, theta: 10_000, headDim: () => 128 });
  return {
    family: 'qwen3',
    vocab: settings.size('vocab_size', 151_936),
    hidden: settings.size('hidden_size', 4096),
    ffn: settings.size('intermediate_size', 22_016),
    eps: settings.real('rms_norm_eps', 1e-6, '0 or more'),
    normOffset: 0,
    tied: settings.flag('tie_word_embeddings', false),
    context: settings.context('max_position_embeddings'),
    layers: mixers(settings, { full_attention: full }, () => 'full_attention'),
  };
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

function lfm2(settings: Settings): DecoderConfig {
  settings.only('block_use_swiglu', true);
  settings.only('conv_causal', true);
  const hidden = settings.size('hidden_size', 2560);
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
  return {
    family: 'lfm2',
    vocab: settings.size('vocab_size', 65_536),
    hidden,
    ffn: lfm2Width(settings),
    eps: settings.real('norm_eps', 1e-5, '0 or more'),
    normOffset: 0,
    tied: settings.flag(settings.spelling('tie_embedding', 'tie_word_embeddings'), true),
    context: settings.context('max_position_embeddings'),
    layers: mixers(settings, { conv, full_attention: full }, (layer) => (attends(layer) ? 'full_attention' : 'conv')),
  };
}

function gatedDelta(settings: Settings): DeltaMixer {
  const keyHeads = settings.size('linear_num_key_heads', 16);
  const valueHeads = settings.size('linear_num_value_heads', 32);
  settings.multiple('linear_num_value_heads', valueHeads, 'linear_num_key_heads', keyHeads);
  return {
    kind: 'delta',
    keyHeads,
    valueHeads,
    keyDim: settings.size('linear_key_head_dim', 128),
    valueDim: settings.size('linear_value_head_dim', 128),
    convWidth: settings.size('linear_conv_kernel_dim', 4, { min: 2 }),
    dialect: 'huggingface',
  };
}

/** In the published form the text model's keys are nested. MLX also takes them at the top level. */
function qwen35(top: Settings, type: string): DecoderConfig {
  const text = type === 'qwen3_5' && top.has('text_config') ? top.section('text_config') : top;
  refuseOtherMaths(text, 'qwen3_5');
  text.only('attn_output_gate', true);
  text.only('output_gate_type', 'swish', 'silu');
  const full = attention(text, { heads: 16, kvHeads: 4, theta: 10_000, rotaryFactor: 0.25, headDim: () => 256 });
  const byType = { linear_attention: gatedDelta(text), full_attention: { ...full, gated: true } };
  const attends = (layer: number): boolean => (layer + 1) % text.size('full_attention_interval', 4) === 0;
  return {
    family: 'qwen3_5',
    vocab: text.size('vocab_size', 248_320),
    hidden: text.size('hidden_size', 4096),
    ffn: text.size('intermediate_size', 12_288),
    eps: text.real('rms_norm_eps', 1e-6, '0 or more'),
    normOffset: 1,
    // transformers reads the outer flag, and MLX the inner one.
    tied: [top, text].some((place) => place.flag('tie_word_embeddings', false)),
    context: text.context('max_position_embeddings'),
    layers: mixers(text, byType, (layer) => (attends(layer) ? 'full_attention' : 'linear_attention')),
  };
}

/** Reads a config.json. */
export function huggingFaceConfig(settings: Settings): ModelConfig {
  const type = settings.oneOf('model_type', MODEL_TYPES);
  refuseOtherMaths(settings, type === 'qwen3_5_text' ? 'qwen3_5' : type);
  if (type === 'lfm2') return lfm2(settings);
  if (type === 'qwen3') return qwen3(settings);
  if (type === 'deepseek_v4') return deepseekConfig(settings);
  return qwen35(settings, type);
}
