/** Each layer's mixer, from a config.json. */
import type { AttentionMixer, DeltaMixer, Mixer, RopeConfig } from './config.ts';
import { readRopeSection, turnedChannels } from './rope.ts';
import { huggingFaceScaling } from './rope-scaling.ts';
import type { Settings } from './settings.ts';

/** What transformers assumes for a key that is left out. */
interface AttentionDefaults {
  readonly heads: number;
  /** Default: one for each head. */
  readonly kvHeads?: number;
  readonly theta: number;
  /** Only a family that has it may turn part of a head. */
  readonly rotaryFactor?: number;
  headDim(heads: number): number;
}

function ropeOf(
  settings: Settings,
  section: Settings,
  headDim: number,
  { theta, rotaryFactor }: AttentionDefaults,
): RopeConfig {
  const scaling = huggingFaceScaling(settings, section);
  // Other families nest a rope for each type of layer here.
  section.only('full_attention');
  const holding = (key: string): Settings => (section.has(key) ? section : settings);
  const factorKey = 'partial_rotary_factor';
  if (rotaryFactor === undefined) holding(factorKey).only(factorKey, 1);
  const dims = Math.floor(headDim * holding(factorKey).real(factorKey, rotaryFactor ?? 1));
  return {
    dims: turnedChannels(holding(factorKey), rotaryFactor ? factorKey : 'head_dim', dims, headDim),
    theta: holding('rope_theta').real('rope_theta', theta),
    ...scaling,
  };
}

/** Qwen3's, from which the others differ in a few fields. */
export function attention(settings: Settings, defaults: AttentionDefaults): AttentionMixer {
  const heads = settings.size('num_attention_heads', defaults.heads);
  const kvHeads = settings.size(
    'num_key_value_heads',
    settings.raw('num_key_value_heads') === null ? heads : (defaults.kvHeads ?? heads),
  );
  settings.multiple('num_attention_heads', heads, 'num_key_value_heads', kvHeads);
  const headDim = settings.size('head_dim', defaults.headDim(heads));
  const rope = readRopeSection(settings, (section) => ropeOf(settings, section, headDim, defaults));
  const bias = settings.flag('attention_bias', false);
  return {
    kind: 'attention',
    heads,
    kvHeads,
    headDim,
    rope,
    gated: false,
    normed: true,
    qkvBias: bias,
    outputBias: bias,
    pairing: 'half',
  };
}

/** Each layer's mixer: by `layer_types`, or else by the family's older way to say it. */
export function mixers(
  settings: Settings,
  byType: Readonly<Record<string, Mixer>>,
  typeOf: (layer: number) => string,
  usualCount = 32,
): Mixer[] {
  const count = settings.layerCount('num_hidden_layers', usualCount);
  const types = settings.has('layer_types')
    ? settings.perLayer('layer_types', count, Object.keys(byType))
    : Array.from({ length: count }, (_, layer) => typeOf(layer));
  return types.map((type) => byType[type]);
}

export function gatedDelta(settings: Settings): DeltaMixer {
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
