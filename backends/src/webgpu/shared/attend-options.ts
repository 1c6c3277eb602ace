/** The pieces of WGSL by which attention's conventions differ. Under the default ones they add nothing. */
import { BLOCKS, type DType, isQuant } from '@opdiff/harness/dtype';

/** All that decides the code, besides its addressing and its tiles. */
export interface Options {
  /** The operands that hold the keys and the values. */
  readonly cache: readonly [keys: string, values: string];
  readonly cacheType: DType;
  readonly hasSinks: boolean;
  readonly hasCap: boolean;
  readonly hasMask: boolean;
  readonly hasLse: boolean;
  readonly hasValueDim: boolean;
  readonly hasScales: boolean;
}

/** A dispatch of its own leaves both scales in `scratch`, since a shader may bind only so many buffers. */
export const COPY_SCALES = /* wgsl */ `
fn run(item: u32) { scratch[p.scales] = vec4f(load_k_scale(0), load_v_scale(0), 0, 0); }`;

/** WGSL's tanh may be loose, or overflow. */
const CAPPED = /* wgsl */ `
fn capped(scores: vec4f) -> vec4f {
  let small = decay4(-2 * abs(scores) / p.softcap);
  return p.softcap * sign(scores) * (1 - small) / (1 + small);
}`;

/** WGSL may assume that no float is infinite, so −∞ is handled as bits. */
const HIDDEN = '0xff800000u';

const MASK = /* wgsl */ `
fn bias_of(token: u32, slot: u32) -> f32 {
  let bits = bits_mask(token * p.mask_step + position_of(slot));
  return bitcast<f32>(select(bits, bitcast<u32>(LOWEST), bits == ${HIDDEN}));
}`;

const LSE = /* wgsl */ `
fn store_log_total(row: u32, highest: f32, total: f32) {
  let heads = p.kv_heads * p.group;
  put_lse(row / heads * p.lse_step + row % heads, select(bitcast<u32>(highest + log(total)), ${HIDDEN}, highest == LOWEST));
}`;

/** `load_x` and `quad_x` for a cache of q8_0 or q4_0 blocks: an f16 scale, then the codes. */
function blockLoaders(name: string, type: DType): string {
  const level =
    type === 'q8_0'
      ? `f32(byte_${name}(block + 2 + at) ^ 128) - 128`
      : `f32((byte_${name}(block + 2 + at % 16) >> (at / 16 * 4)) & 15) - 8`;
  return /* wgsl */ `
fn level_${name}(block: u32, at: u32) -> f32 { return ${level}; }

fn load_${name}(index: u32) -> f32 {
  let block = index / 32 * ${BLOCKS[type].bytes};
  return half_${name}(block) * level_${name}(block, index % 32);
}

fn quad_${name}(row_start: u32, column: u32, columns: u32) -> vec4f {
  let block = (row_start + column) / 32 * ${BLOCKS[type].bytes};
  let at = column % 32;
  let levels = vec4f(level_${name}(block, at), level_${name}(block, at + 1), level_${name}(block, at + 2), level_${name}(block, at + 3));
  return half_${name}(block) * levels;
}`;
}

/** For code that reads the cache: `bias_of(token, slot)`, which is `LOWEST` for a hidden key, and what `scored` calls. */
export function readingCode({ cache, cacheType, hasCap, hasMask }: Options): string {
  const loaders = isQuant(cacheType) ? cache.map((name) => blockLoaders(name, cacheType)) : [];
  return [...loaders, hasCap ? CAPPED : '', hasMask ? MASK : ''].join('');
}

/** For code that writes the outputs: `store_log_total(row, highest, total)`. */
export function writingCode({ hasLse }: Options): string {
  return hasLse ? LSE : '';
}

/** The score of a product q·k, or of four, before the mask. */
export function scored({ hasCap, hasScales }: Options, products: string, type: 'f32' | 'vec4f' = 'vec4f'): string {
  const scaled = `p.scale * ${hasScales ? 'scratch[p.scales].x * ' : ''}${products}`;
  if (!hasCap) return scaled;
  return type === 'f32' ? `capped(vec4f(${scaled})).x` : `capped(${scaled})`;
}

/** An output, from a weighted mean of what the cache stores. */
export function output({ hasScales }: Options, mean: string): string {
  return hasScales ? `scratch[p.scales].y * ${mean}` : mean;
}

/** Where a value starts, from where its key does. */
export function valueStart({ hasValueDim }: Options, keyStart: string): string {
  return hasValueDim ? `${keyStart} / p.head_dim * p.value_dim` : keyStart;
}
