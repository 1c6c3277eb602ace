/** Presets with their linears packed as each producer writes them, and the same with the values that the codes stand for. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { huggingFaceConfig } from '@opdiff/engine/config/huggingface';
import { Settings } from '@opdiff/engine/config/settings';
import { Model } from '@opdiff/engine/model';
import { PRESETS } from '@opdiff/engine/presets/configs';
import { seededStore } from '@opdiff/engine/presets/seeded-store';
import { BLOCKS } from '@opdiff/harness/dtype';
import { Stream } from '@opdiff/harness/random';
import { bytesOf, tensorOfValues } from '@opdiff/harness/tensor';
import { tempFolder } from '../support/cli.ts';

/** A tensor as a safetensors file has it. */
export interface Raw {
  dtype: string;
  shape: number[];
  bytes: Uint8Array;
}

export interface Folder {
  config: Record<string, unknown>;
  tensors: Map<string, Raw>;
}

/** The tensors that replace `X.weight`, by what follows `X.`, and the weight at a row and column. */
type Packer = (rows: number, cols: number, draw: Stream) => [Record<string, Raw>, (row: number, col: number) => number];

// Written from the formats' definitions, so that no decoder is tested against itself.
const E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6];
const e2m1 = (code: number) => (code & 8 ? -1 : 1) * E2M1[code & 7];
const normalE4m3 = (code: number) => (code & 128 ? -1 : 1) * (1 + (code & 7) / 8) * 2 ** (((code >> 3) & 15) - 7);

function raw(tensor): Raw {
  return { dtype: BLOCKS[tensor.dtype].safetensors, shape: [...tensor.shape], bytes: bytesOf(tensor) };
}

const floats = (shape: number[], values: number[], dtype = 'f32') => raw(tensorOfValues(dtype, shape, values));

function bytes(dtype: string, shape: number[], draw: Stream, of: (bits: number) => number): Raw {
  return { dtype, shape, bytes: new Uint8Array(shape[0] * shape[1]).map((_, i) => of(draw.bits(i) >>> 8)) };
}

/** The power of two that keeps a product of such a row near the size of its input. */
const exponentFor = (cols: number) => -Math.round(Math.log2(cols) / 2) - 2;

function fp8(name: string, [height, width]: number[], type: string): Packer {
  return (rows, cols, draw) => {
    const weight = bytes('F8_E4M3', [rows, cols], draw, (bits) => (bits & 128) | (0x28 + (bits & 31)));
    const tiles = [Math.ceil(rows / height) || 1, Math.ceil(cols / width) || 1];
    const powers = bytes('F8_E8M0', tiles, draw.fork('scale'), (bits) => 127 + exponentFor(cols) + (bits % 3));
    const scales = [...powers.bytes].map((power) => (type === 'ue8m0' ? 1 : 0.75) * 2 ** (power - 127));
    const scale = type === 'ue8m0' ? powers : floats(height === Infinity ? [] : tiles, scales, type);
    const scaleAt = (row, col) => scales[Math.floor(row / height) * tiles[1] + Math.floor(col / width)];
    return [{ weight, [name]: scale }, (row, col) => normalE4m3(weight.bytes[row * cols + col]) * scaleAt(row, col)];
  };
}

const nibbleAt = ({ bytes, shape }: Raw, row, col) => e2m1(bytes[row * shape[1] + (col >> 1)] >> (4 * (col & 1)));

function nvfp4(isCompressed: boolean): Packer {
  return (rows, cols, draw) => {
    const codes = bytes('U8', [rows, cols / 2], draw, (bits) => bits);
    const weight_scale = bytes('F8_E4M3', [rows, cols / 16], draw.fork('scale'), (bits) => 0x30 + (bits & 15));
    const overall = 2 ** (exponentFor(cols) + draw.fork('overall').pick(0, [0, 1]));
    const tensors = isCompressed
      ? { weight_packed: codes, weight_global_scale: floats([1], [1 / overall]), input_global_scale: floats([1], [7]) }
      : { weight: codes, weight_scale_2: floats([], [overall]), input_scale: floats([], [7]) };
    const groupAt = (row, col) => normalE4m3(weight_scale.bytes[(row * cols + col) >> 4]);
    return [{ ...tensors, weight_scale }, (row, col) => nibbleAt(codes, row, col) * groupAt(row, col) * overall];
  };
}

const mxfp4: Packer = (rows, cols, draw) => {
  const weight = bytes('I8', [rows, cols / 2], draw, (bits) => bits);
  const scale = bytes('F8_E8M0', [rows, cols / 32], draw.fork('scale'), (bits) => 127 + exponentFor(cols) + (bits & 1));
  const scaleAt = (row, col) => 2 ** (scale.bytes[(row * cols + col) >> 5] - 127);
  return [{ weight, scale }, (row, col) => nibbleAt(weight, row, col) * scaleAt(row, col)];
};

const compressed = (weights) => ({
  quant_method: 'compressed-tensors',
  config_groups: { group_0: { targets: ['Linear'], weights: { type: 'float', symmetric: true, ...weights } } },
  ignore: ['lm_head'],
});
const linears = (packer: Packer) => (name: string) => (/proj(_qkv|_z)?\.weight$/.test(name) ? packer : undefined);
const IN_BLOCKS = { quant_method: 'fp8', fmt: 'e4m3', activation_scheme: 'dynamic', weight_block_size: [128, 128] };

/** For each: its `quantization_config`, and what packs each tensor. */
export const PACKINGS = {
  block: [IN_BLOCKS, linears(fp8('weight_scale_inv', [128, 128], 'f32'))],
  channel: [compressed({ num_bits: 8, strategy: 'channel' }), linears(fp8('weight_scale', [1, Infinity], 'bf16'))],
  tensor: [{ quant_method: 'modelopt', quant_algo: 'FP8' }, linears(fp8('weight_scale', [Infinity, Infinity], 'f32'))],
  modelopt: [{ quant_method: 'modelopt', quant_algo: 'NVFP4', group_size: 16 }, linears(nvfp4(false))],
  compressed: [compressed({ num_bits: 4, strategy: 'tensor_group', group_size: 16 }), linears(nvfp4(true))],
  deepseek: [
    { ...IN_BLOCKS, scale_fmt: 'ue8m0' },
    (name: string) => {
      if (name.includes('.experts.')) return mxfp4;
      const isLinear = /(attn\.wkv|w[qo]_[ab]|shared_experts\.w\d)\.weight$/.test(name);
      return isLinear ? fp8('scale', [128, 128], 'ue8m0') : undefined;
    },
  ],
};

/** `keys` change the preset's sizes. */
export async function packedPreset(preset: string, packing: string, keys = {}): Promise<Record<string, Folder>> {
  const config = { ...PRESETS[preset](1), ...keys };
  const [quantization_config, packerOf] = PACKINGS[packing];
  const sizes = huggingFaceConfig(new Settings(config, preset));
  const model = new Model(preset, sizes, seededStore(new Stream(preset), 'f32', sizes));
  const packed = { config: { ...config, quantization_config }, tensors: new Map() };
  const plain = { config, tensors: new Map() };
  for (const [name, { shape, read }] of model.tensors) {
    const [rows, cols] = shape;
    const [parts, valueAt] = packerOf(name)?.(rows, cols, new Stream(name)) ?? [];
    const values = parts && Array.from({ length: rows * cols }, (_, i) => valueAt(Math.floor(i / cols), i % cols));
    plain.tensors.set(name, values ? floats([rows, cols], values) : raw(await read()));
    for (const [part, tensor] of Object.entries(parts ?? {})) packed.tensors.set(name.replace(/weight$/, part), tensor);
    if (!parts) packed.tensors.set(name, plain.tensors.get(name));
  }
  return { packed, plain };
}

export function written({ config, tensors }: Folder, folder = tempFolder()): string {
  let end = 0;
  const entries = [...tensors].map(([name, { dtype, shape, bytes }]) => {
    end += bytes.length;
    return [name, { dtype, shape, data_offsets: [end - bytes.length, end] }];
  });
  const header = Buffer.from(JSON.stringify(Object.fromEntries(entries)));
  const length = new Uint8Array(BigUint64Array.of(BigInt(header.length)).buffer);
  const data = [...tensors.values()].map(({ bytes }) => bytes);
  writeFileSync(join(folder, 'model.safetensors'), Buffer.concat([length, header, ...data]));
  writeFileSync(join(folder, 'config.json'), JSON.stringify(config));
  return folder;
}
