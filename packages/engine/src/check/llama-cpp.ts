/** What llama.cpp's CPU backend computes in, call by call, with its default cache. All else is f32. */

import { signsOf } from '@opdiff/harness/bounds/perturb';
import { BLOCKS, type DType, isNarrow, isQuant } from '@opdiff/harness/dtype';
import { FULL_PRECISION, type Precision } from '@opdiff/harness/precision';
import type { Estimates } from '@opdiff/harness/program/estimate';
import { firstStage, type Node } from '@opdiff/harness/program/graph';
import { atNearestCodes } from '@opdiff/harness/program/q8-blocks';
import type { Setting, Way } from '@opdiff/harness/program/setting';
import { OPS } from '@opdiff/ops/index';

/** Queries are rounded to the cache's f16. Flash attention also sums values in f16, in a batch of under 64 tokens. */
export const F16_ATTENTION = { cache: 'f16', attention: 'f16', value_sum: 'f16' } as const;

/** The activations of a product take the form that goes with its weights: ggml's `vec_dot_type`. */
function formFor(weights: DType): Partial<Precision> {
  if (isQuant(weights)) return { activations: 'q8', q8_block: BLOCKS[weights].elements === 256 ? 256 : 32 };
  return isNarrow(weights) ? { activations: weights } : {};
}

function precisionOf({ inputs: { w, x } }: Node): Precision {
  return { ...FULL_PRECISION, ...F16_ATTENTION, ...(w && x ? formFor(w.dtype) : {}) };
}

/** A build with BLAS widens the weights for a batch of 32 tokens or more, and leaves the activations as they are. */
function waysOfProduct(node: Node, inputs: Estimates): Way[] | undefined {
  const { q8_block } = precisionOf(node);
  if (typeof q8_block !== 'number' || inputs.x.runs) return undefined;
  const inF32 = { ...node, kernel: { precision: FULL_PRECISION } };
  const x = atNearestCodes(inputs.x, node.params.cols as number, q8_block, signsOf(`${firstStage(node)}/codes`));
  return [
    { node: inF32, inputs: { ...inputs, x } },
    { node: inF32, inputs },
  ];
}

/** Older builds take eps as the least that the root may be. */
function waysOfL2Norm(node: Node, inputs: Estimates): Way[] {
  return ['inside', 'floor'].map((eps_mode) => ({ node: { ...node, params: { ...node.params, eps_mode } }, inputs }));
}

export const LLAMA_CPP: Omit<Setting, 'variables'> = {
  precision: precisionOf,
  unbiased: true,
  waysOf: (node, inputs) => (node.spec === OPS.l2_norm ? waysOfL2Norm : waysOfProduct)(node, inputs),
};
