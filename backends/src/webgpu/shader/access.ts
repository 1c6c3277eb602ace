import { BLOCKS, type DType, isBlockQuant, isScaled } from '@opdiff/harness/dtype';
import { scaledAccessors } from './scaled.ts';

/** An operand as a shader sees it. */
export interface Slot {
  readonly name: string;
  readonly dtype: DType;
  /** The operand whose binding it reads: itself, or `y` for an `x` that is updated in place. */
  readonly storage: string;
  readonly writable: boolean;
  /** It is bound as an array of vectors, which its size, and for floats each row, is a multiple of. */
  readonly wide: boolean;
  /** Those vectors are `vec4<f16>`, which needs `shader-f16`. */
  readonly nativeF16: boolean;
  /** It is bound as vectors of eight 16-bit elements instead, which only `eight_x` reads. */
  readonly octets: boolean;
  /** It is of a scaled format, and its binding holds only the dispatch's slab. */
  readonly scaledSlab: boolean;
}

const DECODE: Readonly<Record<string, string>> = {
  f32: 'bitcast<f32>',
  i32: 'bitcast<i32>',
  f16: 'from_f16',
  bf16: 'from_bf16',
  fp8_e4m3: 'from_fp8_e4m3',
  fp8_e5m2: 'from_fp8_e5m2',
  ue8m0: 'from_ue8m0',
};
const ENCODE: Readonly<Record<string, string>> = {
  f32: 'bitcast<u32>',
  i32: 'bitcast<u32>',
  f16: 'to_f16',
  bf16: 'to_bf16',
  fp8_e4m3: 'to_fp8_e4m3',
  fp8_e5m2: 'to_fp8_e5m2',
  ue8m0: 'to_ue8m0',
};

function isHalf({ dtype }: Slot): boolean {
  return BLOCKS[dtype].bytes === 2;
}

/** The width of an element in bits, how many lie in a word, and the mask of one. Blocks are written in halves. */
function packing({ dtype }: Slot): { width: number; count: number; mask: string } {
  const width = isBlockQuant(dtype) ? 16 : 8 * BLOCKS[dtype].bytes;
  return { width, count: 32 / width, mask: `0x${'f'.repeat(width / 4)}` };
}

/** Several lanes may each write a part of a word, so outputs of 16 or 8 bits and quant blocks are atomic. */
function isAtomic(slot: Slot): boolean {
  return slot.writable && packing(slot).count > 1;
}

function vectorWords(slot: Slot): number {
  const { bytes } = BLOCKS[slot.dtype];
  if (bytes === 1) return 1;
  return bytes === 4 || bytes % 16 === 0 ? 4 : 2;
}

export function declaration(slot: Slot, binding: number): string {
  const vector = slot.nativeF16 ? 'vec4<f16>' : `vec${vectorWords(slot)}u`;
  const narrow = slot.octets ? 'vec4u' : 'u32';
  const plain = slot.wide && vectorWords(slot) > 1 ? vector : narrow;
  const element = isAtomic(slot) ? 'atomic<u32>' : plain;
  const access = slot.writable ? 'read_write' : 'read';
  return `@group(0) @binding(${binding}) var<storage, ${access}> ${slot.name}_words: array<${element}>;`;
}

function wordAt(slot: Slot): string {
  const words = `${slot.storage}_words`;
  if (isAtomic(slot)) return `atomicLoad(&${words}[index])`;
  if (!slot.wide || vectorWords(slot) === 1) return `${words}[index]`;
  if (slot.nativeF16) return `bitcast<vec2u>(${words}[index / 2])[index % 2]`;
  if (vectorWords(slot) === 4) return `${words}[index / 4][index % 4]`;
  return `select(${words}[index / 2].x, ${words}[index / 2].y, (index & 1) == 1)`;
}

function quadBody({ name, dtype, storage, wide, nativeF16, writable }: Slot): string {
  if (nativeF16) return `return vec4f(${storage}_words[(row_start + column) / 4]);`;
  if (wide) return `return quad_from_${dtype}(${storage}_words[(row_start + column) / 4]);`;
  // What lies past the row's end may be another invocation's to write.
  const steps = writable ? 'min(vec4u(0, 1, 2, 3), vec4u(columns - 1 - column))' : 'vec4u(0, 1, 2, 3)';
  return /* wgsl */ `
    let at = row_start + column + ${steps};
    let quad = vec4f(load_${name}(at.x), load_${name}(at.y), load_${name}(at.z), load_${name}(at.w));
    return select(vec4f(), quad, column + vec4u(0, 1, 2, 3) < vec4u(columns));`;
}

function putBody(slot: Slot): string {
  const words = `${slot.storage}_words`;
  const { width, count, mask } = packing(slot);
  if (count === 1) return `${words}[index] = bits;`;
  return /* wgsl */ `
    let shift = ${width} * (index % ${count});
    atomicAnd(&${words}[index / ${count}], ~(${mask}u << shift));
    atomicOr(&${words}[index / ${count}], bits << shift);`;
}

/** Defines `words`, the four from the one that holds byte `at`, and `next`, the word after them. */
function fiveWords({ name, wide }: Slot): string {
  if (!wide) {
    return /* wgsl */ `
      let words = vec4u(word_${name}(at / 4), word_${name}(at / 4 + 1), word_${name}(at / 4 + 2), word_${name}(at / 4 + 3));
      let next = word_${name}(at / 4 + 4);`;
  }
  return /* wgsl */ `
    let four = vec4u(${name}_words[at / 8], ${name}_words[at / 8 + 1]);
    let two = ${name}_words[at / 8 + 2];
    let words = select(four, vec4u(four.yzw, two.x), (at & 4) != 0);
    let next = select(two.x, two.y, (at & 4) != 0);`;
}

function sixteenBody(slot: Slot): string {
  const { bytes } = BLOCKS[slot.dtype];
  if (slot.wide && bytes % 16 === 0) return `return ${slot.name}_words[at / 16];`;
  const words = `${fiveWords(slot)}\n let later = vec4u(words.yzw, next);`;
  if (bytes % 4 === 0) return `${words} return words;`;
  if (bytes % 2 === 0)
    return `${words} return select(words, (words >> vec4u(16)) | (later << vec4u(16)), (at & 2) != 0);`;
  // The left shift is in two steps, since one by 32 does nothing.
  return `${words} return (words >> vec4u(8 * (at & 3))) | ((later << vec4u(31 - 8 * (at & 3))) << vec4u(1));`;
}

function packedAccessors(slot: Slot): string {
  const { name } = slot;
  return /* wgsl */ `
    fn byte_${name}(at: u32) -> u32 { return (word_${name}(at / 4) >> (8 * (at & 3))) & 0xff; }

    fn half_${name}(at: u32) -> f32 { return from_f16(word_${name}(at / 4) >> (8 * (at & 3))); }

    fn sixteen_${name}(at: u32) -> vec4u { ${sixteenBody(slot)} }

    fn put_${name}(index: u32, bits: u32) { ${putBody(slot)} }`;
}

function eightBody({ name, storage, octets }: Slot): string {
  if (octets) return `return ${storage}_words[(row_start + column) / 8];`;
  return /* wgsl */ `
    var words = vec4u();
    for (var index = 0u; index < min(8, columns - column); index++) {
      words[index / 2] |= bits_${name}(row_start + column + index) << (16 * (index % 2));
    }
    return words;`;
}

/** For 16-bit types: `eight_x`, bit patterns as `quad_x` gives values, and `store_pair_x`, at an even index. */
function halfAccessors(slot: Slot): string {
  const { name, dtype, storage } = slot;
  return /* wgsl */ `
    fn eight_${name}(row_start: u32, column: u32, columns: u32) -> vec4u { ${eightBody(slot)} }

    fn store_pair_${name}(index: u32, values: vec2f) {
      atomicStore(&${storage}_words[index / 2], ${ENCODE[dtype]}(values.x) | (${ENCODE[dtype]}(values.y) << 16));
    }`;
}

/**
 * For an operand `x`: `load_x` and `store_x` by value, `bits_x` and `put_x` by bit pattern, and `quad_x`, four values
 * from a column that is a multiple of 4, with zeros past the end of the row. Packed blocks are read by byte offset
 * instead, with `byte_x`, `half_x` and `sixteen_x`, and their `put_x` stores 16 bits.
 */
export function accessors(slot: Slot): string {
  const { name, dtype } = slot;
  const word = `fn word_${name}(index: u32) -> u32 { return ${wordAt(slot)}; }`;
  if (isScaled(dtype)) return `${word}\n${scaledAccessors(name, dtype, slot.scaledSlab)}`;
  if (isBlockQuant(dtype)) return `${word}\n${packedAccessors(slot)}`;
  const value = dtype === 'i32' ? 'i32' : 'f32';
  const { width, count, mask } = packing(slot);
  const bits =
    count === 1
      ? `word_${name}(index)`
      : `(word_${name}(index / ${count}) >> (${width} * (index % ${count}))) & ${mask}`;
  return /* wgsl */ `${word}

    fn bits_${name}(index: u32) -> u32 { return ${bits}; }

    fn load_${name}(index: u32) -> ${value} { return ${DECODE[dtype]}(bits_${name}(index)); }

    fn quad_${name}(row_start: u32, column: u32, columns: u32) -> vec4f { ${quadBody(slot)} }

    fn put_${name}(index: u32, bits: u32) { ${putBody(slot)} }

    fn store_${name}(index: u32, value: ${value}) { put_${name}(index, ${ENCODE[dtype]}(value)); }
    ${isHalf(slot) ? halfAccessors(slot) : ''}`;
}

/** `copy_x_to_y`, which keeps every bit where the types agree. */
export function copier(source: Slot, target: Slot): string {
  const [read, write] = source.dtype === target.dtype ? ['bits', 'put'] : ['load', 'store'];
  return /* wgsl */ `fn copy_${source.name}_to_${target.name}(source: u32, destination: u32) {
    ${write}_${target.name}(destination, ${read}_${source.name}(source));
  }`;
}
