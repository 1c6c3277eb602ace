import type { GgufValue, LazyTensor } from '@opdiff/checkpoints/checkpoint';
import type { DType } from '@opdiff/harness/dtype';
import { UsageError } from '@opdiff/harness/errors';
import { Stream } from '@opdiff/harness/random';
import { unknownName, validName } from '@opdiff/harness/suggest';
import { ggufConfig } from '../config/gguf.ts';
import { huggingFaceConfig } from '../config/huggingface.ts';
import { Settings } from '../config/settings.ts';
import { Model } from '../model.ts';
import { PRESETS } from './configs.ts';
import { asRead, ggufMetadata } from './gguf-metadata.ts';
import { ggufTensors, tensorFacts, withRopeDivisors } from './gguf-tensors.ts';
import { blockOf, seededStore, WEIGHT_FORMATS, type WeightFormat } from './seeded-store.ts';
import type { ConfigJson } from './tiny.ts';

/** Plain data, from which the same model can be made in any process or page. */
export interface PresetOptions {
  readonly name: string;
  /** Default: f32. */
  readonly weightFormat?: string;
  /** Default: 0. */
  readonly seed?: number;
  /** The other layers are left out. Default: all. */
  readonly layers?: readonly number[];
}

/** A preset as the files that other engines load. */
export type PresetFiles = { readonly tensors: readonly LazyTensor[] } & (
  | { readonly format: 'huggingface'; readonly config: ConfigJson }
  | { readonly format: 'gguf'; readonly metadata: Readonly<Record<string, GgufValue>> }
);

interface Made {
  readonly model: Model;
  readonly format: WeightFormat;
  readonly json: ConfigJson;
  readonly metadata?: Readonly<Record<string, GgufValue>>;
}

function bare(name: string): string {
  return name.toLowerCase().replace(/[-_.]/g, '');
}

/** The preset that a name stands for, whatever its case and punctuation. A family alone means its tiny model. */
export function findPreset(typed: string): string | undefined {
  const spellings = (name: string): string[] => {
    const family = /^(.*)-tiny$/.exec(name)?.[1];
    return family === undefined ? [name] : [name, family, `tiny-${family}`];
  };
  if (typed.startsWith('.')) return undefined;
  return Object.keys(PRESETS).find((name) => spellings(name).map(bare).includes(bare(typed)));
}

/** A quantized preset is the model that its GGUF file would be, where the family has one. */
function make({ name: typed, weightFormat = 'f32', seed = 0, layers }: PresetOptions): Made {
  const name = findPreset(typed);
  if (name === undefined) throw unknownName('preset', typed, Object.keys(PRESETS));
  const format = validName('weight format', weightFormat, WEIGHT_FORMATS);
  const json = PRESETS[name](blockOf(format));
  const config = huggingFaceConfig(new Settings(json, name));
  const store = seededStore(new Stream(`${seed}/${name}`), format, config);
  if (blockOf(format) === 1 || config.family === 'deepseek_v4') {
    return { model: new Model(name, config, store, layers), format, json };
  }
  const metadata = ggufMetadata(name, config);
  const asGguf = ggufConfig(new Settings(asRead(metadata), name), tensorFacts(config));
  return { model: new Model(name, asGguf, withRopeDivisors(store, config), layers), format, json, metadata };
}

export function presetModel(options: PresetOptions): Model {
  return make(options).model;
}

export function presetFiles(options: Omit<PresetOptions, 'layers'>): PresetFiles {
  const { model, format, json, metadata } = make({ ...options, layers: undefined });
  const tensors = [...model.tensors.values()].map(({ name, dtype, shape, read }) => ({
    name,
    dtype: dtype as DType,
    shape,
    load: read,
  }));
  if (metadata && model.config.family !== 'deepseek_v4') {
    return { format: 'gguf', metadata, tensors: ggufTensors(model.config, tensors) };
  }
  if (blockOf(format) > 1) {
    throw new UsageError(
      `${model.name} cannot be saved in ${format}, since it has no GGUF layout. Use f32, f16 or bf16`,
    );
  }
  const dtype = { f32: 'float32', f16: 'float16', bf16: 'bfloat16' }[format as string];
  return { format: 'huggingface', config: { ...json, dtype }, tensors };
}
