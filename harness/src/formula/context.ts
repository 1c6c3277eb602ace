import type { Expected } from '../expected.ts';
import type { Tensors } from '../fault.ts';
import type { Precision } from '../precision.ts';
import type { Holding } from './holding.ts';
import type { Role } from './roles.ts';
import type { Rows } from './rows.ts';
import type { Step } from './step.ts';

/** What the evaluation of one step may ask. */
export interface StepContext {
  readonly role: Role;
  readonly holding: Holding;
  /** With all its roles, where `holding` has the step's own. */
  readonly declared: Precision;
  readonly inputs: Tensors;
  /** The formula only adds and multiplies, and all its numbers are whole. */
  readonly isExactProbe: boolean;
  /** The step's result is only stored, in the very format that the kernel may hold it in: that is one rounding, not two. */
  readonly isRoundedByStore: boolean;
  /** Another step, dense. Stored numbers have no radius. */
  result(step: Step): Expected;
  /** The same, read where it lies. */
  stored(step: Step): Rows;
  /** The same as a kernel loads it, and so with a radius, unless only values are asked for. */
  loaded(step: Step): Rows;
}
