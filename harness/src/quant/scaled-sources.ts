/** Tensors of a scaled format. Each source fills the codes, and the tensors in `target.scales`. */
import { E4M3 } from '../byte-floats.ts';
import { elementCount, FORMATS, rowLength, scalesOf } from '../dtype.ts';
import type { Stream } from '../random.ts';
import { applyScale } from '../read-elements.ts';
import { elements, type Source } from '../sources.ts';
import { bytesOf, type Tensor, valuesOf, zeroTensor } from '../tensor.ts';
import { fillRandomBytes } from './fields.ts';
import type { ScaledFormat, ScaledType, ScaleTensor } from './scaled-formats.ts';

const formatOf = ({ dtype }: Tensor): ScaledFormat => FORMATS[dtype as ScaledType];

/** `factorAt` gives what a scale multiplies by, in the way that it is applied. Zero points are random. */
function fillScales(
  target: Tensor,
  stream: Stream,
  factorAt: (scale: ScaleTensor, index: number, stream: Stream) => number,
): void {
  for (const scale of scalesOf(target.dtype)) {
    const [tensor, own] = [target.scales?.[scale.name] as Tensor, stream.fork(scale.name)];
    const valueAt = (index: number): number => factorAt(scale, index, own);
    if (scale.apply === 'subtract') fillRandomBytes(bytesOf(tensor), own);
    else elements(scale.apply === 'divide' ? (index) => 1 / valueAt(index) : valueAt)(tensor, own);
  }
}

/** Only the scales of codes with a zero point are ever negative in a checkpoint. */
function signOf({ name }: ScaleTensor, index: number, stream: Stream): number {
  return name === 'scale_act' && stream.bits(index) & 1 ? -1 : 1;
}

function rootMeanSquare(values: Float64Array): number {
  return Math.sqrt(values.reduce((total, value) => total + value * value, 0) / values.length);
}

/** NVFP4's group scales are about this large, and its tensor scale makes up for that. */
const GROUP_SCALE = 256;

/** As a quantizer leaves them: the codes use their range, and the scales are alike. */
export function seededCodes(deviation: number): Source {
  return (target, stream) => {
    const { code, codes, scales } = formatOf(target);
    const bytes = bytesOf(target);
    fillRandomBytes(bytes, stream);
    // A code less a random zero point.
    let spread = code === 'uint4' ? Math.sqrt(255 / 6) : rootMeanSquare(codes);
    if (code === 'fp8_e4m3' || code === 'fp8_e5m2') {
      // With the range of e4m3, the scales of e5m2 too are normal numbers in f16.
      const evenly = new Uint8Array(256).map((_, byte) => FORMATS[code].encode((byte / 127.5 - 1) * E4M3.largest));
      for (let at = 0; at < bytes.length; at++) bytes[at] = evenly[bytes[at]];
      spread = E4M3.largest / Math.sqrt(3);
    }
    if (scales[0].name === 'scale_e4m3') spread *= GROUP_SCALE;
    fillScales(target, stream, (scale, index, own) => {
      // An exponent rounds a scale up to a power of two, which adds √2 on average.
      const typical = deviation / spread / (scale.name === 'scale_ue8m0' ? Math.SQRT2 : 1);
      const size = scale.name === 'scale_e4m3' ? GROUP_SCALE : typical;
      return signOf(scale, 2 * index, own) * size * own.uniform(2 * index + 1, 0.65, 1.3);
    });
  };
}

/** Keeps the sign and the fraction of an FP8 code. */
const SUBNORMAL_MASKS = { fp8_e4m3: 0x87, fp8_e5m2: 0x83 };
/** Clearing this bit of its exponent makes any FP8 code finite. */
const FINITE_MASK = 0xbf;

/**
 * Every finite code, under scales of any significand that span four octaves and stay normal in f16. Neighbouring scales
 * lie in different octaves. In every third row, FP8 codes and FP8 scales are subnormal.
 */
export const RANDOM_CODES: Source = (target, stream) => {
  const { code, codes, scales } = formatOf(target);
  const [bytes, cols] = [bytesOf(target), rowLength(target.shape)];
  fillRandomBytes(bytes, stream);
  if (code === 'fp8_e4m3' || code === 'fp8_e5m2') {
    for (let at = 0; at < bytes.length; at++) {
      if (Math.floor(at / cols) % 3 === 2) bytes[at] &= SUBNORMAL_MASKS[code];
      else if (!Number.isFinite(codes[bytes[at]])) bytes[at] &= FINITE_MASK;
    }
  }
  // Times 2⁻⁵ or more, e4m3's subnormals are normal in f16, so that an f16 kernel has no excuse for losing them.
  const least = code === 'fp8_e4m3' || scales[0].name === 'scale_e4m3' ? 2 ** -5 : FORMATS.f16.smallestNormal;
  const top = Math.max(4 / Math.max(...codes.filter(Number.isFinite)), 16 * least);
  fillScales(target, stream, (scale, index, own) => {
    const octave = 1 << ((index + own.integer(0, 0, 3)) % 4);
    const share = (signOf(scale, 2 * index + 1, own) * own.uniform(2 * index + 2, 0.51, 0.99)) / octave;
    if (scale.name !== 'scale_e4m3') return top * share;
    const isSubnormal = Math.floor((index * scale.tile[1]) / cols) % 3 === 2;
    return share * (isSubnormal ? E4M3.smallestNormal : 4);
  });
};

/** The same, 2²⁴ times smaller by the outermost scale, which then lies outside f16's range. */
export const FAINT_SCALES: Source = (target, stream) => {
  RANDOM_CODES(target, stream);
  const [{ name, apply }] = formatOf(target).scales.slice(-1);
  const tensor = target.scales?.[name] as Tensor;
  const usual = valuesOf(tensor);
  elements((index) => usual[index] * 2 ** (apply === 'divide' ? 24 : -24))(tensor, stream);
};

/**
 * The values of `plain`, which are whole numbers up to ±3, times a power of two: exactly, in any scaled format. A tile's
 * codes are doubled and its scale halved at random, so that a wrong scale shows. Without `hasZeroPoints` those are 0,
 * which adds no terms to a sum, and unsigned codes hold the sizes of the values.
 */
export function exactCodes(plain: Source, hasZeroPoints = false): Source {
  return (target, stream) => {
    const { code, codes, scales } = formatOf(target);
    const values = zeroTensor('f64', target.shape);
    plain(values, stream);
    const [first] = scales.filter(({ apply }) => apply !== 'subtract');
    fillScales(target, stream, (scale, index, own) => (scale === first ? own.pick(index, [1 / 4, 1 / 8]) : 1 / 4));
    // Doubled values of either sign have room around zero points from 6 to 9.
    const zeros = target.scales?.zero?.data ?? [];
    for (let at = 0; at < zeros.length; at++) zeros[at] = hasZeroPoints ? 0x66 + (zeros[at] & 0x33) : 0;

    const count = elementCount(target.shape);
    const [steps, negatedZeros] = [new Float64Array(count).fill(4), new Float64Array(count)];
    applyScale(first, target, 0, steps);
    if (code === 'uint4') applyScale(scales[0], target, 0, negatedZeros);
    const codeOf = new Map([...codes.entries()].reverse().map(([bits, level]) => [level, bits]));
    const bytes = bytesOf(target).fill(0);
    for (const [index, value] of valuesOf(values).entries()) {
      const level = value / steps[index] - negatedZeros[index];
      const bits = codeOf.get(code === 'uint4' ? Math.abs(level) : level) as number;
      if (codes.length === 256) bytes[index] = bits;
      else bytes[index >> 1] |= bits << (4 * (index & 1));
    }
  };
}
