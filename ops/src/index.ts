import { erased, type OpSpec, type SomeOp } from '@opdiff/harness/op-spec';
import { ATTENTION_OPS } from './attention/index.ts';
import { BLOCKS_OPS } from './blocks/index.ts';
import { LINEAR_OPS } from './linear/index.ts';
import { MOVEMENT_OPS } from './movement/index.ts';
import { NORMALIZE_OPS } from './normalize/index.ts';
import { POINTWISE_OPS } from './pointwise/index.ts';
import { RECURRENT_OPS } from './recurrent/index.ts';
import { SELECT_OPS } from './select/index.ts';

/** Reports and docs list the ops in this order. */
export const OP_GROUPS = {
  linear: LINEAR_OPS,
  attention: ATTENTION_OPS,
  normalize: NORMALIZE_OPS,
  pointwise: POINTWISE_OPS,
  select: SELECT_OPS,
  recurrent: RECURRENT_OPS,
  movement: MOVEMENT_OPS,
  blocks: BLOCKS_OPS,
};
const SPECS = Object.values(OP_GROUPS).flat();

export type Ops = { [Spec in (typeof SPECS)[number] as Spec['name']]: Spec };
export type OpName = keyof Ops;

/** Every built-in op, under its name. */
export const OPS = Object.fromEntries(SPECS.map((spec): [string, SomeOp] => [spec.name, erased(spec)])) as Ops;

export const ALL_OPS: readonly OpSpec[] = SPECS.map(erased);
