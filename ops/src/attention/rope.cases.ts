import type { FormulaCase } from '@opdiff/harness/spec';
import { each } from '../each.ts';
import type { Rope } from './rope.ts';

const TAIL = { placement: 'tail', pairing: 'interleaved' } as const;

const FOR_EVERY_KERNEL: FormulaCase<Rope>[] = [
  ...each({
    why: 'the last 16 elements at position 37',
    ...TAIL,
    tokens: 1,
    rotary_dim: 16,
    inverse: [false, true],
    input: 'from_37',
  }),
  { why: 'one pair', tokens: 1, heads: 1, head_dim: 2 },
  { why: 'an odd number of pairs, and one element over', head_dim: 7 },
  { why: 'position 0 turns nothing', input: 'from_0' },
  ...each({ why: 'tokens past a tile', tokens: [2, 9, 65], head_dim: 6 }),
  ...each({ why: 'heads past a workgroup', tokens: 2, heads: [65, 129], head_dim: 4 }),
  ...each({ why: 'a real head size', tokens: 2, head_dim: [80, 128, 256, 512], theta: 1e6 }),
  { why: 'pairs just past a tile', tokens: 2, head_dim: 130 },
  { why: 'part of a head turns, as in Qwen3.5', tokens: 2, head_dim: 256, rotary_dim: 64, theta: 1e7 },
  {
    why: 'the end of a head turns, as in DeepSeek-V4',
    ...TAIL,
    tokens: 2,
    head_dim: 512,
    rotary_dim: 64,
    theta: 160_000,
  },
  { why: 'halves of the end of a head', head_dim: 40, rotary_dim: 12, placement: 'tail' },
  { why: 'neighbours at the start of a head', head_dim: 40, rotary_dim: 12, pairing: 'interleaved' },
  { why: 'neighbours in a whole head', pairing: 'interleaved' },
  { why: 'a gain, on the elements that turn alone', head_dim: 32, rotary_dim: 16, gain: 1.2773 },
  { why: 'a gain, turning back', ...TAIL, rotary_dim: 16, gain: 0.75, inverse: true },
  { why: 'a small theta', theta: 100 },
  { why: 'the table must be read', input: 'odd_table' },
  { why: 'large elements beside small ones', input: 'outliers' },
  { why: 'a cap must not be there', input: 'huge', level: 'narrow' },
  { why: 'positions that 16-bit floats cannot hold', input: 'mid_context' },
  { why: 'positions up to 131,072', theta: 1e6, input: 'long_context' },
  { why: 'positions up to 131,072, turning back', ...TAIL, rotary_dim: 16, inverse: true, input: 'long_context' },
  { why: 'the longest context of DeepSeek-V4', theta: 160_000, input: 'million' },
  { why: 'more than 65,535 tokens', tokens: 65_537, heads: 1, head_dim: 2, input: 'from_0' },
  { why: 'a prompt of Qwen3', level: 'full', tokens: 2049, heads: 16, head_dim: 128, theta: 1e6, input: 'from_0' },
  {
    why: 'a chunk of DeepSeek-V4',
    level: 'full',
    ...TAIL,
    tokens: 33,
    heads: 64,
    head_dim: 512,
    rotary_dim: 64,
    input: 'long_context',
  },
];

/** Thousands of positions turn the pairs on a ramp by whole radians. */
const FAR = { tokens: 3, heads: 1, input: 'mid_context' };

const SCALED: FormulaCase<Rope>[] = [
  ...each({ why: 'slow pairs are slowed down', ...FAR, frequencies: ['linear', 'yarn', 'yarn_untruncated', 'llama3'] }),
  // A ramp that is remembered shows between two cases that differ in one param.
  ...each({ why: 'another factor', ...FAR, frequencies: 'yarn', factor: [1, 32] }),
  ...each({ why: 'another context', ...FAR, frequencies: 'yarn', original_context: [256, 8192] }),
  ...each({ why: 'another start of the ramp', ...FAR, frequencies: 'yarn', beta_fast: [8, 16] }),
  ...each({ why: 'another end of the ramp', ...FAR, frequencies: 'yarn', beta_slow: [2, 4] }),
  ...each({ why: 'another start of the ramp', ...FAR, frequencies: 'llama3', high_freq_factor: [8, 32] }),
  ...each({ why: 'another end of the ramp', ...FAR, frequencies: 'llama3', low_freq_factor: [0.5, 2] }),
  { why: 'the ramp starts before the first pair', ...FAR, frequencies: 'yarn', original_context: 64 },
  { why: 'the ramp ends past the last pair', ...FAR, frequencies: 'yarn', theta: 100 },
  {
    why: 'a ramp over part of a head, and two gains',
    ...FAR,
    ...TAIL,
    rotary_dim: 32,
    gain: 0.75,
    frequencies: 'yarn',
  },
  { why: "YaRN's gain is a few percent off", tokens: 16, frequencies: 'yarn', input: 'many_rows', level: 'narrow' },
  {
    why: 'Qwen3 with YaRN',
    head_dim: 128,
    theta: 1e6,
    frequencies: 'yarn',
    original_context: 32_768,
    input: 'long_context',
  },
  { why: 'gpt-oss', theta: 150_000, frequencies: 'yarn_untruncated', factor: 32, input: 'long_context' },
  {
    why: 'Llama 3.1',
    head_dim: 128,
    theta: 500_000,
    frequencies: 'llama3',
    factor: 8,
    original_context: 8192,
    input: 'long_context',
  },
];

const AXES = { tokens: 4, heads: 2, position_axes: ['sections', 'interleaved'] } as const;

const THREE_AXES: FormulaCase<Rope>[] = [
  ...each({ why: 'even the last pair tells the axes apart', ...AXES, theta: 100 }),
  ...each({
    why: 'neighbours in part of a head',
    ...AXES,
    ...TAIL,
    rotary_dim: 24,
    height_pairs: 3,
    width_pairs: 4,
    theta: 100,
  }),
  ...each({ why: 'an axis has no pairs', ...AXES, head_dim: 16, height_pairs: 0, width_pairs: 2, theta: 100 }),
  { why: 'Qwen2-VL', head_dim: 128, theta: 1e6, position_axes: 'sections', height_pairs: 24, width_pairs: 24 },
  { why: 'Qwen3-VL', head_dim: 128, theta: 5e6, position_axes: 'interleaved', height_pairs: 20, width_pairs: 20 },
  {
    why: 'Qwen3.5',
    tokens: 2,
    head_dim: 256,
    rotary_dim: 64,
    theta: 1e7,
    position_axes: 'interleaved',
    height_pairs: 11,
    width_pairs: 10,
  },
];

export const ROPE_CASES = [...FOR_EVERY_KERNEL, ...SCALED, ...THREE_AXES];
