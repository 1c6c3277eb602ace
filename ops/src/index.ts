import { erased, type OpSpec } from '@opdiff/harness/op-spec';
import { attentionOps } from './attention/index.ts';
import { blockOps } from './blocks/index.ts';
import { linearOps } from './linear/index.ts';
import { movementOps } from './movement/index.ts';
import { normalizeOps } from './normalize/index.ts';
import { pointwiseOps } from './pointwise/index.ts';
import { recurrentOps } from './recurrent/index.ts';
import { selectOps } from './select/index.ts';

/** Every built-in op, under its name. */
export const OPS = {
  ...linearOps,
  ...attentionOps,
  ...normalizeOps,
  ...pointwiseOps,
  ...selectOps,
  ...recurrentOps,
  ...movementOps,
  ...blockOps,
};

export type Ops = typeof OPS;
export type OpName = keyof Ops;

export const ALL_OPS: readonly OpSpec[] = Object.values(OPS).map(erased);
