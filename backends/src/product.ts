/** The matrix products as one, for the built-in kernels: y[t, s] = w[matrix of t, s] · x[t, s] + bias. */
import type { OpParams } from './op-types.ts';

export type ProductOp = 'matvec' | 'matmul' | 'grouped_matmul' | 'expert_matmul';

export type ProductParams = OpParams<'matvec'> & Partial<OpParams<'grouped_matmul'> & OpParams<'expert_matmul'>>;

export interface Product extends OpParams<'matvec'> {
  readonly tokens: number;
  /** Products for each token: its groups or its picks. */
  readonly slots: number;
  /** This many neighbouring slots have the same matrix, unless `ids` names one for each. */
  readonly sharers: number;
  /** All slots of a token have the same input. */
  readonly oneInput: boolean;
  /** Default: `act_type`. */
  readonly x_type?: OpParams<'scaled_matmul'>['x_type'];
  readonly x_transposed: boolean;
  readonly group_major: boolean;
}

/** Elements from one token, slot or column to the next. */
export interface Steps {
  readonly token: number;
  readonly slot: number;
  readonly column: number;
}

export function productOf(params: ProductParams): Product {
  const { tokens = 1, groups = 1, picks = groups, matrices = groups } = params;
  const { shared_input = false, x_broadcast = false, x_transposed = false, group_major = false } = params;
  const oneInput = shared_input || x_broadcast;
  return { ...params, tokens, slots: picks, sharers: groups / matrices, oneInput, x_transposed, group_major };
}

/** `pitch` is the step from one stored row to the next. */
export function outputSteps({ tokens, slots, group_major }: Product, pitch: number): Steps {
  return group_major
    ? { token: pitch, slot: tokens * pitch, column: 1 }
    : { token: slots * pitch, slot: pitch, column: 1 };
}

export function inputSteps(product: Product, pitch: number): Steps {
  const { cols, slots, oneInput, x_transposed } = product;
  const steps = x_transposed
    ? { token: 1, slot: cols * pitch, column: pitch }
    : outputSteps({ ...product, slots: oneInput ? 1 : slots }, pitch);
  return oneInput ? { ...steps, slot: 0 } : steps;
}
