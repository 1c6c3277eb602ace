/** `quantization_config`: which packed formats a folder may hold. Each tensor's type says whether it is in one. */
import type { Settings } from './settings.ts';

export type Tiling = 'block' | 'channel' | 'tensor';

export interface Packing {
  /** What one scale of an FP8 matrix may cover. Empty if there are no such matrices. */
  readonly tilings: readonly Tiling[];
  /** The format of matrices with two codes in a byte. */
  readonly nibbles?: 'nvfp4_modelopt' | 'nvfp4_compressed' | 'mxfp4_safetensors';
  /** Scales are powers of two, so plain bytes are their exponents. */
  readonly hasExponents?: boolean;
}

const KEY = 'quantization_config';
const BLOCK = 128;
const NVFP4_GROUP = 16;
const MODELOPT_TILINGS = { FP8: 'tensor', FP8_PER_CHANNEL_PER_TOKEN: 'channel', FP8_PB_WO: 'block' } as const;

function blockTiling(settings: Settings, key: string): Tiling {
  const sides = settings.sizes(key);
  if (sides.length === 2 && sides.every((side) => side === BLOCK)) return 'block';
  throw settings.error(key, `is [${sides.join(', ')}], but opdiff implements only blocks of [${BLOCK}, ${BLOCK}]`);
}

function fp8Tilings(settings: Settings): Tiling[] {
  const key = 'weight_block_size';
  if (settings.has(key)) return [blockTiling(settings, key)];
  // Where the key is left out, transformers takes blocks and vLLM whole tensors.
  return settings.raw(key) === null ? ['tensor'] : ['block', 'tensor'];
}

function fp8(settings: Settings, top: Settings): Packing {
  settings.only('fmt', 'e4m3', 'e5m2');
  settings.only('activation_scheme', 'dynamic', 'static');
  settings.only('scale_fmt', 'float', 'ue8m0');
  top.only('expert_dtype', 'fp4', 'fp8');
  return {
    tilings: fp8Tilings(settings),
    nibbles: top.raw('model_type') === 'deepseek_v4' ? 'mxfp4_safetensors' : undefined,
    hasExponents: settings.raw('scale_fmt') === 'ue8m0',
  };
}

function modelOpt(outer: Settings): Packing {
  const settings = outer.has('quantization') ? outer.section('quantization') : outer;
  const fp8Names = Object.keys(MODELOPT_TILINGS) as (keyof typeof MODELOPT_TILINGS)[];
  const algorithm = settings.oneOf('quant_algo', ['NVFP4', ...fp8Names]);
  if (algorithm !== 'NVFP4') return { tilings: [MODELOPT_TILINGS[algorithm]] };
  settings.only('group_size', NVFP4_GROUP);
  return { tilings: [], nibbles: 'nvfp4_modelopt' };
}

function compressedScheme(weights: Settings): Tiling | 'nvfp4' {
  weights.oneOf('type', ['float']);
  weights.only('symmetric', true);
  weights.only('num_bits', 4, 8);
  if (weights.size('num_bits', 8) === 4) {
    weights.only('group_size', NVFP4_GROUP);
    weights.oneOf('strategy', ['tensor_group']);
    return 'nvfp4';
  }
  const strategy = weights.oneOf('strategy', ['tensor', 'channel', 'block']);
  return strategy === 'block' ? blockTiling(weights, 'block_structure') : strategy;
}

function compressedTensors(settings: Settings): Packing {
  settings.only('format', 'float-quantized', 'naive-quantized', 'nvfp4-pack-quantized', 'mixed-precision');
  if (settings.hasEntries('transform_config')) settings.only('transform_config');
  settings.section('sparsity_config').only('format', 'dense');
  const groups = settings.section('config_groups');
  const names = Object.keys(settings.raw('config_groups') ?? {});
  if (names.length === 0) throw settings.error('config_groups', 'is missing or empty. It must describe the weights');
  const schemes = [...new Set(names.map((name) => compressedScheme(groups.section(name).section('weights'))))];
  return {
    tilings: schemes.filter((scheme) => scheme !== 'nvfp4'),
    nibbles: schemes.includes('nvfp4') ? 'nvfp4_compressed' : undefined,
  };
}

/** Of a config.json, or else of ModelOpt's own file. Throws for a method or an option that opdiff does not implement. */
export function packingOf(top: Settings, modelOptFile?: Settings): Packing | undefined {
  const holder = !top.has(KEY) && top.has('text_config') ? top.section('text_config') : top;
  if (!holder.has(KEY)) return modelOptFile && modelOpt(modelOptFile);
  const settings = holder.section(KEY);
  const method = settings.oneOf('quant_method', ['fp8', 'modelopt', 'compressed-tensors']);
  if (method === 'fp8') return fp8(settings, top);
  return method === 'modelopt' ? modelOpt(settings) : compressedTensors(settings);
}
