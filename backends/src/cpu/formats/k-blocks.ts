/** GGUF's blocks of 256 weights, in groups that each have a scale of their own. */
import { IQ4_LEVELS } from './bytes.ts';
import { f16At, signedByte } from './half.ts';
import type { BlockDecoder } from './small-blocks.ts';

/** Where a group of 16 finds its two-bit fields: each run of 32 bytes holds 128 weights. */
function twoBitOffset(group: number): number {
  return 32 * (group >> 3) + 16 * (group & 1);
}

function twoBitShift(group: number): number {
  return group & 6;
}

export const q2_k: BlockDecoder = (bytes, at, out, to) => {
  for (let group = 0; group < 16; group++) {
    const scale = f16At(bytes, at + 80) * (bytes[at + group] & 15);
    const minimum = f16At(bytes, at + 82) * (bytes[at + group] >> 4);
    const low = at + 16 + twoBitOffset(group);
    const shift = twoBitShift(group);
    for (let i = 0; i < 16; i++) out[to + 16 * group + i] = scale * ((bytes[low + i] >> shift) & 3) - minimum;
  }
};

export const q3_k: BlockDecoder = (bytes, at, out, to) => {
  for (let group = 0; group < 16; group++) {
    const scaleLow = (bytes[at + 96 + (group & 7)] >> (4 * (group >> 3))) & 15;
    const scaleHigh = (bytes[at + 104 + (group & 3)] >> (2 * (group >> 2))) & 3;
    const scale = f16At(bytes, at + 108) * (scaleLow + 16 * scaleHigh - 32);
    const low = at + 32 + twoBitOffset(group);
    const high = at + 16 * (group & 1);
    const shift = twoBitShift(group);
    for (let i = 0; i < 16; i++) {
      const level = ((bytes[low + i] >> shift) & 3) + 4 * ((bytes[high + i] >> (group >> 1)) & 1);
      out[to + 16 * group + i] = scale * (level - 4);
    }
  }
};

/** The six-bit scale of a group of 32, from the twelve bytes at `at`. */
function groupScale(bytes: Uint8Array, at: number, group: number): number {
  if (group < 4) return bytes[at + group] & 63;
  return (bytes[at + group + 4] & 15) + 16 * (bytes[at + group - 4] >> 6);
}

function groupMinimum(bytes: Uint8Array, at: number, group: number): number {
  if (group < 4) return bytes[at + group + 4] & 63;
  return (bytes[at + group + 4] >> 4) + 16 * (bytes[at + group] >> 6);
}

/** Two groups share their bytes, and are decoded together: most weights of real models are of this type. */
export const q4_k: BlockDecoder = (bytes, at, out, to) => {
  const blockScale = f16At(bytes, at);
  const blockMinimum = f16At(bytes, at + 2);
  for (let group = 0; group < 8; group += 2) {
    const lowScale = blockScale * groupScale(bytes, at + 4, group);
    const lowMinimum = blockMinimum * groupMinimum(bytes, at + 4, group);
    const highScale = blockScale * groupScale(bytes, at + 4, group + 1);
    const highMinimum = blockMinimum * groupMinimum(bytes, at + 4, group + 1);
    const from = at + 16 + 16 * group;
    const first = to + 32 * group;
    for (let i = 0; i < 32; i++) {
      const pair = bytes[from + i];
      out[first + i] = lowScale * (pair & 15) - lowMinimum;
      out[first + 32 + i] = highScale * (pair >> 4) - highMinimum;
    }
  }
};

export const q5_k: BlockDecoder = (bytes, at, out, to) => {
  for (let group = 0; group < 8; group++) {
    const scale = f16At(bytes, at) * groupScale(bytes, at + 4, group);
    const minimum = f16At(bytes, at + 2) * groupMinimum(bytes, at + 4, group);
    const low = at + 48 + 32 * (group >> 1);
    for (let i = 0; i < 32; i++) {
      const level = ((bytes[low + i] >> (4 * (group & 1))) & 15) + 16 * ((bytes[at + 16 + i] >> group) & 1);
      out[to + 32 * group + i] = scale * level - minimum;
    }
  }
};

export const q6_k: BlockDecoder = (bytes, at, out, to) => {
  for (let group = 0; group < 16; group++) {
    const scale = f16At(bytes, at + 208) * signedByte(bytes[at + 192 + group]);
    const low = at + 64 * (group >> 3) + 16 * (group & 3);
    const high = at + 128 + twoBitOffset(group);
    const shift = twoBitShift(group);
    for (let i = 0; i < 16; i++) {
      const level = ((bytes[low + i] >> (group & 4)) & 15) + 16 * ((bytes[high + i] >> shift) & 3);
      out[to + 16 * group + i] = scale * (level - 32);
    }
  }
};

export const iq4_xs: BlockDecoder = (bytes, at, out, to) => {
  const highs = bytes[at + 2] | (bytes[at + 3] << 8);
  for (let group = 0; group < 8; group++) {
    const low = (bytes[at + 4 + (group >> 1)] >> (4 * (group & 1))) & 15;
    const scale = f16At(bytes, at) * (low + 16 * ((highs >> (2 * group)) & 3) - 32);
    for (let i = 0; i < 16; i++) {
      const pair = bytes[at + 8 + 16 * group + i];
      out[to + 32 * group + i] = scale * IQ4_LEVELS[pair & 15];
      out[to + 32 * group + 16 + i] = scale * IQ4_LEVELS[pair >> 4];
    }
  }
};
