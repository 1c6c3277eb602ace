/**
 * What DeepSeek's own code computes in: bf16, with FP8 before each packed linear and in the cache, and FP4 in the indexer.
 * Each quantizer divides a group by a power of two and rounds to nearest, so a value moves by half a step of its grid at most.
 */
import type { Steps } from '@opdiff/harness/bounds/perturb';
import { isScaled } from '@opdiff/harness/dtype';
import { FULL_PRECISION } from '@opdiff/harness/precision';
import type { Node, Stage } from '@opdiff/harness/program/graph';
import type { Setting } from '@opdiff/harness/program/setting';
import { OPS } from '@opdiff/ops/index';
import type { ModelConfig } from '../config/config.ts';

interface Grid {
  readonly fractionBits: number;
  readonly smallestNormal: number;
  readonly largest: number;
  /** A group's largest size counts as at least this. */
  readonly floor: number;
}

const E4M3: Grid = { fractionBits: 3, smallestNormal: 2 ** -6, largest: 448, floor: 1e-4 };
const E2M1: Grid = { fractionBits: 1, smallestNormal: 1, largest: 6, floor: 6 * 2 ** -126 };
const GROUPS = { linear: 128, cache: 64, indexer: 32 };
const CACHED_STAGES = /\.attn\.(kv|compressor\.entry)$/;

/** The scale is rounded up, so nothing is clamped. Below the normal range the grid is even, and zero is never farther. */
function halfSteps(group: Float64Array, { fractionBits, smallestNormal, largest, floor }: Grid): Float64Array {
  const peak = group.reduce((most, value) => Math.max(most, Math.abs(value)), floor);
  const evenBelow = smallestNormal * 2 ** Math.ceil(Math.log2(peak / largest));
  return group.map((value) => {
    const binade = Math.floor(Math.log2(Math.max(Math.abs(value), evenBelow)));
    return Math.min(Math.abs(value), 2 ** (binade - fractionBits - 1));
  });
}

/** The first `count` of each row's `cols` values are quantized, in groups. */
function quantizedSteps(grid: Grid, group: number, cols: number, count = cols): Steps {
  return (values) => {
    const steps = new Float64Array(values.length);
    for (let row = 0; row < values.length; row += cols) {
      for (let start = row; start < row + count; start += group)
        steps.set(halfSteps(values.subarray(start, Math.min(start + group, row + count)), grid), start);
    }
    return steps;
  };
}

/** Times the Hadamard matrix over √n. There is none of this kind unless n is a power of two. */
function rotated(head: Float64Array): Float64Array {
  if (!Number.isInteger(Math.log2(head.length))) return head;
  let values = head;
  for (let bit = 1; bit < head.length; bit *= 2)
    values = values.map((value, i, old) => (old[i ^ bit] + (i & bit ? -value : value)) * Math.SQRT1_2);
  return values;
}

/**
 * Queries and keys are rotated alike, which changes no score, and then rounded. Rotated back, each element has an equal
 * share of every error with a sign of its own: the root mean square of its head's steps.
 */
function indexerSteps(headDim: number): Steps {
  const stepsOfRotated = quantizedSteps(E2M1, GROUPS.indexer, headDim);
  return (values) => {
    const steps = new Float64Array(values.length);
    for (let start = 0; start < values.length; start += headDim) {
      const own = stepsOfRotated(rotated(values.subarray(start, start + headDim)));
      steps.fill(Math.hypot(...own) / Math.sqrt(headDim), start, start + headDim);
    }
    return steps;
  };
}

/** The channels that rope turns stay in bf16. */
function cacheSteps(config: ModelConfig): Steps | undefined {
  if (config.family !== 'deepseek_v4') return undefined;
  const turned = Math.min(...config.layers.map(({ rope }) => rope.dims));
  return quantizedSteps(E4M3, GROUPS.cache, config.headDim, config.headDim - turned);
}

export function deepseekSetting(config: ModelConfig): Omit<Setting, 'variables'> {
  const cache = cacheSteps(config);
  const ofOperand = ({ spec, params, inputs: { w } }: Node, operand: string): Steps | undefined => {
    if (spec === OPS.sparse_attention) return operand === 'kv' ? cache : undefined;
    if (spec === OPS.indexer_scores)
      return operand === 'q' || operand === 'keys' ? indexerSteps(params.head_dim as number) : undefined;
    // The grouped `wo_a` is widened to bf16 instead.
    const isPacked = w !== undefined && isScaled(w.dtype) && spec !== OPS.grouped_matmul;
    return isPacked && operand === 'x' ? quantizedSteps(E4M3, GROUPS.linear, params.cols as number) : undefined;
  };
  return {
    precision: { ...FULL_PRECISION, operands: 'bf16' },
    activations: 'bf16',
    unbiased: true,
    quantizes: { ofOperand, ofStage: ({ name }: Stage) => (CACHED_STAGES.test(name) ? cache : undefined) },
  };
}
