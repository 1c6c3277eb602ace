import { type Case, operandsOf, paramTable, repairedCase, type SomeParams } from '../case.ts';
import { byteLength, elementCount } from '../dtype.ts';
import type { Params } from '../params.ts';
import type { Level } from '../report.ts';
import type { TestedKernel } from '../trial/kernel.ts';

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

/** An op without a workload runs at the largest sizes that its params call typical. */
function typicalShape({ spec }: TestedKernel): SomeParams {
  const sizes = Object.entries(paramTable(spec)).flatMap(([name, param]) =>
    param.kind === 'size' && param.typical ? [[name, Math.max(...param.typical)]] : [],
  );
  return Object.fromEntries(sizes);
}

/** The shapes that are in the kernel's conventions. If it takes none of those, the first in its own. */
export function benchCases(kernel: TestedKernel, workload: Workload | undefined, level: Level): Case[] {
  const { shapes, large = [] } = workload ?? { shapes: [typicalShape(kernel)] };
  const wanted = level === 'full' ? [...shapes, ...large] : shapes;
  const taken = wanted.filter((shape) => kernel.refusal(shape) === undefined);
  // A block that writes its stages does more than a model asks of it.
  const usual = {
    ...kernel.usualConventions,
    ...(kernel.conventions.stages?.includes(false) ? { stages: false } : {}),
  };
  const chosen = taken.length > 0 ? taken : [{ ...shapes[0], ...usual }];
  return chosen.flatMap((shape) => repairedCase(kernel.spec, { ...usual, ...shape }) ?? []);
}

/** The least that a call can move: each operand once, and twice if it is updated. */
export function bytesMoved({ spec, params }: Case, workload: Workload | undefined): number {
  const shares = workload?.shares?.(params) ?? {};
  const moved = operandsOf(spec, params).map(
    ({ name, dtype, shape, access }) =>
      byteLength(dtype, elementCount(shape)) * (shares[name] ?? (access === 'update' ? 2 : 1)),
  );
  return Math.round(moved.reduce((total, bytes) => total + bytes));
}
