import { type Case, operandsOf, repairedCase, type SomeParams, sizesOf } from '../case.ts';
import { byteLength, elementCount } from '../dtype.ts';
import type { Level } from '../report.ts';
import type { TestedKernel } from '../trial/kernel.ts';

/** An op without a workload runs at the largest sizes that its params call typical. */
function typicalShape({ spec }: TestedKernel): SomeParams {
  const sizes = sizesOf(spec).flatMap(([name, { typical }]) => (typical ? [[name, Math.max(...typical)]] : []));
  return Object.fromEntries(sizes);
}

/** The shapes that are in the kernel's conventions. If it takes none of those, the first in its own. */
export function benchCases(kernel: TestedKernel, level: Level): Case[] {
  const { shapes, large = [] } = kernel.spec.workload ?? { shapes: [typicalShape(kernel)] };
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
export function bytesMoved({ spec, params }: Case): number {
  const shares = spec.workload?.shares?.(params) ?? {};
  const moved = operandsOf(spec, params).map(
    ({ name, dtype, shape, access }) =>
      byteLength(dtype, elementCount(shape)) * (shares[name] ?? (access === 'update' ? 2 : 1)),
  );
  return Math.round(moved.reduce((total, bytes) => total + bytes));
}
