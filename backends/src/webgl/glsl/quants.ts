import type { QuantType } from '@opdiff/harness/dtype';

/** Reads the fields of a block. `wordAt`, which gives the word that holds a byte, is declared before it. */
export const FIELDS_GLSL = /* glsl */ `
int byteAt(int at) {
  return int((wordAt(at) >> (8 * (at & 3))) & 0xffu);
}

int signedAt(int at) {
  return (byteAt(at) ^ 128) - 128;
}

// Every f16 field lies at an even address, so within one word.
float halfAt(int at) {
  return fromF16((wordAt(at) >> (8 * (at & 2))) & 0xffffu);
}

int bitsAt(int at, int first, int count) {
  return (byteAt(at) >> first) & ((1 << count) - 1);
}

// Blocks of 32 keep elements 0 to 15 in the low nibbles, and the rest in the high ones.
int nibbleOf(int quants, int i) {
  return bitsAt(quants + (i & 15), 4 * (i >> 4), 4);
}

int fiveBitsOf(int high, int i) {
  return nibbleOf(high + 4, i) + 16 * bitsAt(high + (i >> 3), i & 7, 1);
}

// The two low bits of q2_k and q3_k.
int pairOf(int quants, int i) {
  return bitsAt(quants + 32 * (i >> 7) + (i & 31), 2 * ((i >> 5) & 3), 2);
}

// The four low bits of q4_k and q5_k.
int groupNibbleOf(int quants, int i) {
  return bitsAt(quants + 32 * (i >> 6) + (i & 31), 4 * ((i >> 5) & 1), 4);
}

// Applies the six-bit scale and minimum of a group of q4_k or q5_k.
float scaledInGroup(int block, int group, int quant) {
  int scales = block + 4 + (group & 3);
  int first = byteAt(scales);
  int second = byteAt(scales + 4);
  int third = byteAt(scales + 8);
  int scale = group < 4 ? first & 63 : (third & 15) + 16 * (first >> 6);
  int minimum = group < 4 ? second & 63 : (third >> 4) + 16 * (second >> 6);
  return halfAt(block) * float(scale * quant) - halfAt(block + 2) * float(minimum);
}
`;

const IQ4_LEVELS = /* glsl */ `
  const int LEVELS[16] = int[](-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113);`;

/** The body of `float decode(int block, int i)`: element `i` of the block that starts at byte `block`. */
export const DECODERS: Readonly<Record<QuantType, string>> = {
  q4_0: 'return halfAt(block) * float(nibbleOf(block + 2, i) - 8);',
  q4_1: 'return halfAt(block) * float(nibbleOf(block + 4, i)) + halfAt(block + 2);',
  q5_0: 'return halfAt(block) * float(fiveBitsOf(block + 2, i) - 16);',
  q5_1: 'return halfAt(block) * float(fiveBitsOf(block + 4, i)) + halfAt(block + 2);',
  q8_0: 'return halfAt(block) * float(signedAt(block + 2 + i));',
  q2_k: /* glsl */ `
    int scales = byteAt(block + (i >> 4));
    int quant = pairOf(block + 16, i);
    return halfAt(block + 80) * float((scales & 15) * quant) - halfAt(block + 82) * float(scales >> 4);`,
  q3_k: /* glsl */ `
    int group = i >> 4;
    int scaleLow = bitsAt(block + 96 + (group & 7), 4 * (group >> 3), 4);
    int scaleHigh = bitsAt(block + 104 + (group & 3), 2 * (group >> 2), 2);
    int quant = pairOf(block + 32, i) + 4 * bitsAt(block + (i & 31), i >> 5, 1) - 4;
    return halfAt(block + 108) * float((scaleLow + 16 * scaleHigh - 32) * quant);`,
  q4_k: 'return scaledInGroup(block, i >> 5, groupNibbleOf(block + 16, i));',
  q5_k: /* glsl */ `
    int high = bitsAt(block + 16 + (i & 31), i >> 5, 1);
    return scaledInGroup(block, i >> 5, groupNibbleOf(block + 48, i) + 16 * high);`,
  q6_k: /* glsl */ `
    int part = i >> 7;
    int low = bitsAt(block + 64 * part + (i & 63), 4 * ((i >> 6) & 1), 4);
    int high = bitsAt(block + 128 + 32 * part + (i & 31), 2 * ((i >> 5) & 3), 2);
    return halfAt(block + 208) * float(signedAt(block + 192 + (i >> 4)) * (low + 16 * high - 32));`,
  iq4_nl: /* glsl */ `
    ${IQ4_LEVELS}
    return halfAt(block) * float(LEVELS[nibbleOf(block + 2, i)]);`,
  iq4_xs: /* glsl */ `
    ${IQ4_LEVELS}
    int group = i >> 5;
    int scaleLow = bitsAt(block + 4 + (group >> 1), 4 * (group & 1), 4);
    int scaleHigh = bitsAt(block + 2 + (group >> 2), 2 * (group & 3), 2);
    return halfAt(block) * float((scaleLow + 16 * scaleHigh - 32) * LEVELS[nibbleOf(block + 8 + 16 * group, i & 31)]);`,
  nvfp4: /* glsl */ `
    int scale = byteAt(block + (i >> 4)) & 0x7f;
    int code = bitsAt(block + 4 + 8 * (i >> 4) + (i & 7), 4 * ((i >> 3) & 1), 4);
    // The code of NaN means zero here.
    return scale == 0x7f ? 0.0 : fromE4m3(uint(scale)) * fromE2m1(uint(code));`,
  mxfp4: /* glsl */ `
    int exponent = byteAt(block);
    float level = fromE2m1(uint(nibbleOf(block + 1, i)));
    // 2^-127 is subnormal, so half of it goes into the level.
    return (exponent == 0 ? 0.5 * level : level) * intBitsToFloat(max(exponent, 1) << 23);`,
};
