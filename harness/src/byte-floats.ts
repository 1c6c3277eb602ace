/** The bits of the floats that take one byte. */
import { powerOfTwoAtMost } from './half.ts';

export interface ByteFloat {
  readonly roundoff: number;
  readonly smallestNormal: number;
  readonly largest: number;
  readonly decode: (bits: number) => number;
  readonly encode: (value: number) => number;
  readonly round: (value: number) => number;
}

const SIGN = 0x80;
/** A NaN in both FP8 types. */
const NAN_CODE = 0x7f;

export function nearestEven(value: number): number {
  const nearest = Math.round(value);
  return nearest - value === 0.5 && nearest % 2 !== 0 ? nearest - 1 : nearest;
}

/** `topCode` is the largest finite code. Encoding rounds to f32 first, as a kernel would. Finite values saturate. */
function fp8(fractionBits: number, topCode: number, hasInfinity: boolean): ByteFloat {
  const steps = 2 ** fractionBits;
  const smallestNormal = 2 ** (2 - 2 ** (6 - fractionBits));
  const sizes = Float64Array.from({ length: SIGN }, (_, code) => {
    if (code > topCode) return hasInfinity && code === topCode + 1 ? Infinity : Number.NaN;
    const [exponent, fraction] = [code >> fractionBits, (code % steps) / steps];
    return smallestNormal * (exponent === 0 ? fraction : (1 + fraction) * 2 ** (exponent - 1));
  });
  const largest = sizes[topCode];
  const decode = (bits: number): number => (bits & SIGN ? -sizes[bits - SIGN] : sizes[bits]);
  const encode = (value: number): number => {
    if (Number.isNaN(value)) return NAN_CODE;
    if (hasInfinity && !Number.isFinite(value)) return (value < 0 ? SIGN : 0) + topCode + 1;
    const size = Math.min(Math.abs(Math.fround(value)), largest);
    const power = powerOfTwoAtMost(Math.max(size, smallestNormal));
    const binade = 31 - Math.clz32(power / smallestNormal);
    return (value < 0 || Object.is(value, -0) ? SIGN : 0) + steps * binade + nearestEven((steps * size) / power);
  };
  return { roundoff: 0.5 / steps, smallestNormal, largest, decode, encode, round: (value) => decode(encode(value)) };
}

/** The "fn" kind: no infinity, and one NaN of each sign. */
export const E4M3 = fp8(3, 0x7e, false);
export const E5M2 = fp8(2, 0x7b, true);

const POWERS = Float64Array.from({ length: 256 }, (_, bits) => (bits === 255 ? Number.NaN : 2 ** (bits - 127)));

/** The power of two at or above the value, as quantizers choose a scale. */
function encodePower(value: number): number {
  if (Number.isNaN(value)) return 255;
  const size = Math.abs(Math.fround(value));
  let bits = 0;
  for (let step = 128; step >= 1; step /= 2) if (POWERS[bits + step - 1] < size) bits += step;
  return Math.min(bits, 254);
}

/** An exponent alone: it has no sign and no zero. */
export const UE8M0: ByteFloat = {
  roundoff: 0.5,
  smallestNormal: POWERS[0],
  largest: POWERS[254],
  decode: (bits) => POWERS[bits],
  encode: encodePower,
  round: (value) => POWERS[encodePower(value)],
};
