// MatMulNBits holds the same numbers as GGUF's q4_0 and q8_0, blocks of 32 levels with one scale, in another layout.
// opdiff's int4 groups with zero points are in its own layout.
import { Tensor } from 'onnxruntime-web';
import { floats, operator } from './operator.ts';

const BLOCK = 32;
const SCALE_BYTES = 2;

interface Operands {
  readonly w: Uint8Array;
  readonly x: Float32Array;
  readonly w_scale_act?: Float32Array;
  readonly w_zero?: Uint8Array;
  readonly bias?: Float32Array;
}

interface Product {
  readonly tokens: number;
  readonly rows: number;
  readonly cols: number;
  readonly w_type: string;
}

export function blockOf({ w_type }: Product): number {
  return Number(w_type.split('_g')[1] ?? BLOCK);
}

function fromHalf(bits: number): number {
  const exponent = (bits >> 10) & 31;
  const fraction = (bits & 1023) / 1024;
  const size = exponent === 0 ? fraction * 2 ** -14 : (1 + fraction) * 2 ** (exponent - 15);
  return bits & 0x8000 ? -size : size;
}

/** q4_0 puts levels i and i + 16 in one byte, and MatMulNBits puts neighbours there. Both subtract 8. */
function repackNibbles(from: Uint8Array, to: Uint8Array): void {
  for (let i = 0; i < BLOCK; i++) {
    const level = i < 16 ? from[i] & 15 : from[i - 16] >> 4;
    to[i >> 1] |= level << (4 * (i & 1));
  }
}

/** q8_0's levels are signed, and MatMulNBits subtracts 128. */
function repackBytes(from: Uint8Array, to: Uint8Array): void {
  for (let i = 0; i < BLOCK; i++) to[i] = from[i] ^ 128;
}

function repack(w: Uint8Array, { rows, cols }: Product, bits: number): Tensor[] {
  const levelBytes = (BLOCK * bits) / 8;
  const blocks = cols / BLOCK;
  const scales = new Float32Array(rows * blocks);
  const levels = new Uint8Array(scales.length * levelBytes);
  const repackLevels = bits === 4 ? repackNibbles : repackBytes;
  for (let block = 0; block < scales.length; block++) {
    const start = block * (SCALE_BYTES + levelBytes);
    scales[block] = fromHalf(w[start] | (w[start + 1] << 8));
    repackLevels(w.subarray(start + SCALE_BYTES), levels.subarray(block * levelBytes));
  }
  return [new Tensor('uint8', levels, [rows, blocks, levelBytes]), floats(scales, [rows, blocks])];
}

/** The levels, the scales and the zero points. */
function weightsOf(
  { w, w_scale_act, w_zero }: Operands,
  product: Product,
  bits: number,
  block: number,
): (Tensor | undefined)[] {
  if (!w_scale_act || !w_zero) return [...repack(w, product, bits), undefined];
  const { rows, cols } = product;
  return [
    new Tensor('uint8', w, [rows, cols / block, block / 2]),
    floats(w_scale_act, [rows, cols / block]),
    new Tensor('uint8', w_zero, [rows, w_zero.length / rows]),
  ];
}

/** At accuracy level 1 the activations stay in f32; at 4 the runtime may quantize them to 8 bits. */
export function matMulNBits(operands: Operands, product: Product, accuracy: 1n | 4n): Promise<Tensor[]> {
  const { x, bias } = operands;
  const bits = product.w_type === 'q8_0' ? 8 : 4;
  const block = blockOf(product);
  const groupIndices = undefined;
  return operator('com.microsoft.MatMulNBits', {
    inputs: [floats(x, [product.tokens, product.cols])],
    weights: [...weightsOf(operands, product, bits, block), groupIndices, bias && floats(bias, [product.rows])],
    attributes: {
      K: BigInt(product.cols),
      N: BigInt(product.rows),
      bits: BigInt(bits),
      block_size: BigInt(block),
      accuracy_level: accuracy,
    },
  });
}
