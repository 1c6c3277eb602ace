/** A call that may be computed in one of a few known ways is judged by the nearest, token by token. */
import { type Tensor, valuesOf } from '../tensor.ts';
import { centersOf, type Estimate } from './estimate.ts';
import { evaluate } from './interpret.ts';
import { propagate } from './propagate.ts';
import type { Setting, Way } from './setting.ts';
import { expectedOfSpan, type SpanExpected } from './span.ts';

/** For each token, the index of the nearest candidate. */
function nearestByToken(got: Tensor, candidates: readonly Float64Array[]): number[] {
  const values = valuesOf(got);
  const length = values.length / got.shape[0];
  return Array.from({ length: got.shape[0] }, (_, token) => {
    const distances = candidates.map((candidate) => {
      let squares = 0;
      for (let i = token * length; i < (token + 1) * length; i++) squares += (values[i] - candidate[i]) ** 2;
      return squares;
    });
    return Math.max(0, distances.indexOf(Math.min(...distances)));
  });
}

function centersOfWays(ways: readonly Way[], operand: string, { variables }: Setting): Float64Array[] {
  return ways.map(({ node, inputs }) => valuesOf(evaluate(node, centersOf(inputs), variables)[operand]));
}

/** The output as computed in the way that is nearest to `got` as a whole. */
export function estimateOfWays(ways: readonly Way[], operand: string, got: Tensor, setting: Setting): Estimate {
  const [nearest] = nearestByToken({ ...got, shape: [1, got.data.length] }, centersOfWays(ways, operand, setting));
  return propagate(ways[nearest].node, ways[nearest].inputs, setting)[operand];
}

/** An engine cuts a prompt into batches, and picks a kernel by the size of each. So tokens may differ in their way. */
export function expectedOfWays(ways: readonly Way[], operand: string, got: Tensor, setting: Setting): SpanExpected {
  const centers = centersOfWays(ways, operand, setting);
  const nearest = nearestByToken(got, centers);
  const expected = ways.map(({ node, inputs }, way) =>
    nearest.includes(way) ? expectedOfSpan(propagate(node, inputs, setting)[operand], got) : undefined,
  );
  const taken = expected.filter((way) => way !== undefined);
  if (taken.length === 1) return taken[0];
  const wayAt = (index: number): number => nearest[Math.floor((index * nearest.length) / got.data.length)];
  return {
    value: centers[0].map((_, i) => centers[wayAt(i)][i]),
    radius: centers[0].map((_, i) => expected[wayAt(i)]?.radius?.[i] ?? 0),
  };
}
