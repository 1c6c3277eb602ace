/** ggml's formats, by the names that it gives them. */
import type { QuantFormat } from '../dtype.ts';
import {
  bits,
  counting,
  E2M1_LEVELS,
  IQ4_LEVELS,
  linear,
  nibbles,
  plane,
  RUN,
  SIGNED_BYTES,
  SIX_BIT_GROUPS,
  table,
  times,
} from './layouts.ts';

function quant(entry: Omit<QuantFormat, 'array' | 'elements'>): QuantFormat {
  return { array: Uint8Array, elements: RUN * entry.runs.length, ...entry };
}

export const QUANTS = {
  q4_0: quant({ gguf: 2, bytes: 18, scale: 0, ...nibbles(2), ...linear(4, 8) }),
  q4_1: quant({ gguf: 3, bytes: 20, scale: 0, min: 2, ...nibbles(4), ...linear(4, 0) }),
  q5_0: quant({ gguf: 6, bytes: 22, scale: 0, ...nibbles(6, 2), ...linear(5, 16) }),
  q5_1: quant({ gguf: 7, bytes: 24, scale: 0, min: 2, ...nibbles(8, 4), ...linear(5, 0) }),
  q8_0: quant({
    gguf: 8,
    bytes: 34,
    scale: 0,
    groupSize: 32,
    runs: times(2, (run) => ({ low: bits(2 + RUN * run, 0, 8) })),
    ...table(SIGNED_BYTES),
  }),
  q2_k: quant({
    gguf: 10,
    bytes: 84,
    scale: 80,
    min: 82,
    groupSize: 16,
    groupLevels: counting(16, 0),
    groupScales: times(16, (g) => ({ low: bits(g, 0, 4) })),
    groupMins: times(16, (g) => ({ low: bits(g, 4, 4) })),
    runs: times(16, (run) => ({ low: plane(16, 2, 32, run) })),
    ...linear(2, 0),
  }),
  q3_k: quant({
    gguf: 11,
    bytes: 110,
    scale: 108,
    groupSize: 16,
    groupLevels: counting(64, -32),
    groupScales: times(16, (g) => ({
      low: bits(96 + (g % 8), 4 * (g >> 3), 4),
      high: bits(104 + (g % 4), 2 * (g >> 2), 2),
    })),
    runs: times(16, (run) => ({ low: plane(32, 2, 32, run), high: plane(0, 1, 32, run) })),
    ...linear(3, 4),
  }),
  q4_k: quant({
    gguf: 12,
    bytes: 144,
    ...SIX_BIT_GROUPS,
    runs: times(16, (run) => ({ low: plane(16, 4, 32, run) })),
    ...linear(4, 0),
  }),
  q5_k: quant({
    gguf: 13,
    bytes: 176,
    ...SIX_BIT_GROUPS,
    runs: times(16, (run) => ({ low: plane(48, 4, 32, run), high: plane(16, 1, 32, run) })),
    ...linear(5, 0),
  }),
  q6_k: quant({
    gguf: 14,
    bytes: 210,
    scale: 208,
    groupSize: 16,
    groupLevels: SIGNED_BYTES,
    groupScales: times(16, (g) => ({ low: bits(192 + g, 0, 8) })),
    runs: times(16, (run) => ({ low: plane(0, 4, 64, run), high: plane(128, 2, 32, run) })),
    ...linear(6, 32),
  }),
  iq4_nl: quant({ gguf: 20, bytes: 18, scale: 0, ...nibbles(2), ...table(IQ4_LEVELS) }),
  mxfp4: quant({ gguf: 39, bytes: 17, scale: 0, scaleIsExponent: true, ...nibbles(1), ...table(E2M1_LEVELS) }),
  iq4_xs: quant({
    gguf: 23,
    bytes: 136,
    scale: 0,
    groupSize: 32,
    groupLevels: counting(64, -32),
    groupScales: times(8, (g) => ({
      low: bits(4 + (g >> 1), 4 * (g % 2), 4),
      high: bits(2 + (g >> 2), 2 * (g % 4), 2),
    })),
    runs: times(16, (run) => ({ low: plane(8, 4, 16, run) })),
    ...table(IQ4_LEVELS),
  }),
  nvfp4: quant({
    gguf: 40,
    bytes: 36,
    scale: 0,
    scalesAreFp8: true,
    groupSize: 16,
    runs: times(4, (run) => ({ low: bits(4 + 8 * run, 0, 4) })),
    runsFolded: true,
    ...table(E2M1_LEVELS),
  }),
};
