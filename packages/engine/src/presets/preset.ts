import type { GgufValue, LazyTensor } from '@opdiff/checkpoints/checkpoint';
import { UsageError } from '@opdiff/harness/errors';
import { Stream } from '@opdiff/harness/random';
import { unknownName, validName } from '@opdiff/harness/suggest';
import type { ModelConfig } from '../config/config.ts';
import { ggufConfig } from '../config/gguf.ts';
import { huggingFaceConfig } from '../config/huggingface.ts';
import { Settings } from '../config/settings.ts';
import { Model } from '../model.ts';
import { ggufName } from '../weights/gguf-names.ts';
import { type ConfigJson, PRESETS } from './configs.ts';
import { asRead, ggufMetadata } from './gguf-metadata.ts';
import { blockOf, seededStore, WEIGHT_FORMATS, type WeightFormat } from './seeded-store.ts';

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
  let config: ModelConfig = huggingFaceConfig(new Settings(json, name));
  const metadata = blockOf(format) > 1 && config.family !== 'deepseek_v4' ? ggufMetadata(name, config) : undefined;
  if (metadata) config = ggufConfig(new Settings(asRead(metadata), name), config);
  const store = seededStore(new Stream(`${seed}/${name}`), format, config);
  return { model: new Model(name, config, store, layers), format, json, metadata };
}

export function presetModel(options: PresetOptions): Model {
  return make(options).model;
}

export function presetFiles(options: Omit<PresetOptions, 'layers'>): PresetFiles {
  const { model, format, json, metadata } = make({ ...options, layers: undefined });
  const { family } = model.config;
  const tensors = [...model.tensors.values()].map(({ name, dtype, shape, read }) => ({
    name,
    dtype,
    shape,
    load: read,
  }));
  if (metadata && family !== 'deepseek_v4') {
    // GGUF drops the middle axis of convolution taps.
    const renamed = tensors.map(({ name, shape, ...rest }) => ({
      ...rest,
      name: ggufName(family, name),
      shape: shape.length === 3 ? [shape[0], shape[2]] : shape,
    }));
    return { format: 'gguf', metadata, tensors: renamed };
  }
  if (blockOf(format) > 1) {
    throw new UsageError(
      `${model.name} cannot be saved in ${format}, since it has no GGUF layout. Use f32, f16 or bf16`,
    );
  }
  const dtype = { f32: 'float32', f16: 'float16', bf16: 'bfloat16' }[format as string];
  return { format: 'huggingface', config: { ...json, dtype }, tensors };
}
