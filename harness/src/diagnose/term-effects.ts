/** For a sum whose elements no output shows: what each of its terms does to the outputs, a reference or two for each. */
import { radiusIn } from '../compare.ts';
import type { ExpectedOutputs, Tensors } from '../fault.ts';
import { VALUES_ONLY } from '../precision.ts';
import { valuesOf } from '../tensor.ts';
import { joined, type Sum, type Terms } from './sums.ts';

/** Of an output's size: a few steps of f32. */
const RESOLUTION = 2 ** -20;

/** The outputs stand in for the sum's elements. Effects add up only roughly, which is enough to propose a guess. */
export function effectsOf(sum: Sum, got: Tensors): { terms: Terms[]; errors: Float64Array } {
  const names = Object.keys(got);
  const flat = (outputs: ExpectedOutputs): Float64Array => joined(names.map((name) => outputs[name].value));
  const right = sum.outputsWith(new Set(), 1, VALUES_ONLY);
  const values = flat(right);
  const floors = joined(
    names.map((name) =>
      right[name].value.map((value) => radiusIn(got[name].dtype, value, RESOLUTION * Math.abs(value))),
    ),
  );
  const terms = Array.from({ length: sum.length }, (_, place): Terms => {
    const [lost, doubled] = [0, 2].map((times) => flat(sum.outputsWith(new Set([place]), times, VALUES_ONLY)));
    const elements = [...values.keys()].filter((j) => {
      const effect = Math.max(Math.abs(lost[j] - values[j]), Math.abs(doubled[j] - values[j]));
      return effect > floors[j] && Number.isFinite(effect);
    });
    return {
      elements,
      values: elements.map((j) => values[j] - lost[j]),
      repeats: elements.map((j) => doubled[j] - values[j]),
      shares: [],
    };
  });
  return { terms, errors: joined(names.map((name) => valuesOf(got[name]))).map((value, j) => value - values[j]) };
}
