/** GGUF's small blocks. Low nibbles hold the first half of the weights that share a scale, and high nibbles the rest. */
import { BYTE_VALUES, E2M1_LEVELS, IQ4_LEVELS } from './bytes.ts';
import { f16At, signedByte } from './half.ts';

/** Decodes the block at byte `at` into `out`, from element `to` on. */
export type BlockDecoder = (bytes: Uint8Array, at: number, out: Float32Array, to: number) => void;

/** In float64, because 2¹²⁸ is no f32 although half of it is. */
const MXFP4_SCALES = new Float64Array(256).map((_, exponent) => 2 ** (exponent - 127));

/** The fifth bit of weight `i`, in its place, from the four bytes at `at`. */
function fifthBit(bytes: Uint8Array, at: number, i: number): number {
  return ((bytes[at + (i >> 3)] >> (i & 7)) & 1) << 4;
}

export const q4_0: BlockDecoder = (bytes, at, out, to) => {
  const scale = f16At(bytes, at);
  for (let i = 0; i < 16; i++) {
    const pair = bytes[at + 2 + i];
    out[to + i] = scale * ((pair & 15) - 8);
    out[to + 16 + i] = scale * ((pair >> 4) - 8);
  }
};

export const q4_1: BlockDecoder = (bytes, at, out, to) => {
  const scale = f16At(bytes, at);
  const minimum = f16At(bytes, at + 2);
  for (let i = 0; i < 16; i++) {
    const pair = bytes[at + 4 + i];
    out[to + i] = scale * (pair & 15) + minimum;
    out[to + 16 + i] = scale * (pair >> 4) + minimum;
  }
};

export const q5_0: BlockDecoder = (bytes, at, out, to) => {
  const scale = f16At(bytes, at);
  for (let i = 0; i < 16; i++) {
    const pair = bytes[at + 6 + i];
    out[to + i] = scale * ((pair & 15) + fifthBit(bytes, at + 2, i) - 16);
    out[to + 16 + i] = scale * ((pair >> 4) + fifthBit(bytes, at + 2, 16 + i) - 16);
  }
};

export const q5_1: BlockDecoder = (bytes, at, out, to) => {
  const scale = f16At(bytes, at);
  const minimum = f16At(bytes, at + 2);
  for (let i = 0; i < 16; i++) {
    const pair = bytes[at + 8 + i];
    out[to + i] = scale * ((pair & 15) + fifthBit(bytes, at + 4, i)) + minimum;
    out[to + 16 + i] = scale * ((pair >> 4) + fifthBit(bytes, at + 4, 16 + i)) + minimum;
  }
};

export const q8_0: BlockDecoder = (bytes, at, out, to) => {
  const scale = f16At(bytes, at);
  for (let i = 0; i < 32; i++) out[to + i] = scale * signedByte(bytes[at + 2 + i]);
};

export const iq4_nl: BlockDecoder = (bytes, at, out, to) => {
  const scale = f16At(bytes, at);
  for (let i = 0; i < 16; i++) {
    const pair = bytes[at + 2 + i];
    out[to + i] = scale * IQ4_LEVELS[pair & 15];
    out[to + 16 + i] = scale * IQ4_LEVELS[pair >> 4];
  }
};

export const mxfp4: BlockDecoder = (bytes, at, out, to) => {
  const scale = MXFP4_SCALES[bytes[at]];
  for (let i = 0; i < 16; i++) {
    const pair = bytes[at + 1 + i];
    out[to + i] = scale * E2M1_LEVELS[pair & 15];
    out[to + 16 + i] = scale * E2M1_LEVELS[pair >> 4];
  }
};

export const nvfp4: BlockDecoder = (bytes, at, out, to) => {
  for (let group = 0; group < 4; group++) {
    // The code of NaN means zero here.
    const scale = BYTE_VALUES.fp8_e4m3[bytes[at + group] & 0x7f] || 0;
    for (let i = 0; i < 8; i++) {
      const pair = bytes[at + 4 + 8 * group + i];
      out[to + 16 * group + i] = scale * E2M1_LEVELS[pair & 15];
      out[to + 16 * group + 8 + i] = scale * E2M1_LEVELS[pair >> 4];
    }
  }
};
