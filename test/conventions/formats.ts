// Number formats, written from their definitions and not from opdiff's codecs.

function halfFormat(mantissaBits) {
  const bias = 2 ** (14 - mantissaBits) - 1;
  const one = 2 ** mantissaBits;
  const infinity = 0x8000 - one;
  const magnitudeOf = (bits) => {
    if (bits >= infinity) return bits === infinity ? Infinity : NaN;
    const exponent = Math.max(bits >> mantissaBits, 1);
    return (bits - (exponent - 1) * one) * 2 ** (exponent - bias - mantissaBits);
  };
  const values = Float64Array.from(
    { length: 0x10000 },
    (_, bits) => (bits >> 15 ? -1 : 1) * magnitudeOf(bits & 0x7fff),
  );
  const encode = (value) => {
    if (Number.isNaN(value)) return 0x7fff;
    const sign = value < 0 || Object.is(value, -0) ? 0x8000 : 0;
    if (!Number.isFinite(value)) return sign | infinity;
    const exponent = Math.max(Math.floor(Math.log2(Math.abs(value))) + bias, 1);
    const steps = Math.round(Math.abs(value) / 2 ** (exponent - bias - mantissaBits));
    return sign | Math.min((exponent - 1) * one + steps, infinity);
  };
  return { encode, decode: (bits) => values[bits], round: (value) => values[encode(value)] };
}

export const HALVES = { f16: halfFormat(10), bf16: halfFormat(7) };

const halfAt = (block, offset) => HALVES.f16.decode(block[offset] | (block[offset + 1] << 8));
const nibble = (byte, high) => (high ? byte >> 4 : byte & 15);

function q4kElement(block, index) {
  const group = index >> 5;
  const packed = (at) => block[4 + at];
  const sixBits = (high) =>
    group < 4
      ? packed(group + 4 * high) & 63
      : nibble(packed(group + 4), high) + 16 * (packed(group - 4 + 4 * high) >> 6);
  const level = nibble(block[16 + 32 * (group >> 1) + (index & 31)], group & 1);
  return halfAt(block, 0) * sixBits(0) * level - halfAt(block, 2) * sixBits(1);
}

const QUANTS = {
  q8_0: { elements: 32, bytes: 34, at: (block, index) => halfAt(block, 0) * ((block[2 + index] << 24) >> 24) },
  q4_0: {
    elements: 32,
    bytes: 18,
    at: (block, index) => halfAt(block, 0) * (nibble(block[2 + (index & 15)], index >> 4) - 8),
  },
  q4_k: { elements: 256, bytes: 144, at: q4kElement },
};

/** The values of an operand as a host kernel sees it. */
export function decode(stored, type) {
  if (type === 'f32') return Float64Array.from(stored);
  if (type in HALVES) return new Float64Array(stored).map(HALVES[type].decode);
  const { elements, bytes, at } = QUANTS[type];
  const values = new Float64Array((stored.length / bytes) * elements);
  for (let number = 0; number * bytes < stored.length; number++) {
    const block = stored.subarray(number * bytes, (number + 1) * bytes);
    for (let index = 0; index < elements; index++) values[number * elements + index] = at(block, index);
  }
  return values;
}

/** Each block of 32 values on a grid of 255 levels, as integer dot products take their activations. */
export function roundToQ8(values) {
  const rounded = Float64Array.from(values);
  for (let start = 0; start < rounded.length; start += 32) {
    const block = rounded.subarray(start, start + 32);
    const step = Math.max(...block.map(Math.abs)) / 127;
    if (step > 0) block.set(block.map((value) => Math.round(value / step) * HALVES.f16.round(step)));
  }
  return rounded;
}
