import type { Params } from './params.ts';

/** How an op is benchmarked. Conventions that a shape leaves out follow the kernel. */
export interface Workload<P = Params> {
  readonly shapes: readonly Partial<P>[];
  /** More shapes for the full level, large enough to show a GPU's limit. */
  readonly large?: readonly Partial<P>[];
  /** Only for ops that are sums of products. A product and its addition count as two. */
  flops?(params: P): number;
  /** For operands that a call touches only in part: the bytes that it must move, over the operand's own. */
  shares?(params: P): Readonly<Record<string, number>>;
}
