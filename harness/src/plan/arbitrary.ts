import fc from 'fast-check';
import { type Case, paramTable, repairedCase, type SomeParams, sizesOf, workOf } from '../case.ts';
import type { OpSpec } from '../op-spec.ts';
import type { Param, ParamValue, SizeParam } from '../params.ts';
import type { TestedKernel } from '../trial/kernel.ts';

export const TILES = [2, 4, 8, 16, 32, 64, 128, 256, 512, 1024];
/** Both sides of the vector widths and tile sizes that kernels use. */
export const EDGE_SIZES = [
  1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257, 1023, 1024, 1025,
];

type DrawnValues = Readonly<Record<string, readonly (ParamValue | undefined)[]>>;

/** Leaves out the params and input families of conventions that the kernel lacks, which so change none of its draws. */
export function drawnValues(kernel: TestedKernel): DrawnValues {
  const { params, families, cases } = kernel.spec;
  const unmet = Object.keys(params).filter((name) => !kernel.meets(name));
  const isMet = (row: SomeParams): boolean =>
    kernel.takesConventions(row) || repairedCase(kernel.spec, { ...row, ...kernel.usualConventions }) !== undefined;
  const input = Object.keys(families).filter((family, index) => {
    const rows = cases.filter((row) => row.input === family);
    return index === 0 || rows.length === 0 || rows.some(isMet);
  });
  return { ...Object.fromEntries(unmet.map((name) => [name, [undefined]])), ...kernel.conventions, input };
}

function sizeArbitrary({ min = 1, drawUpTo, typical = [] }: SizeParam): fc.Arbitrary<number> {
  const edges = EDGE_SIZES.filter((size) => size >= min && size <= drawUpTo);
  return fc.oneof(fc.integer({ min, max: Math.max(min, drawUpTo) }), fc.constantFrom(min, ...edges, ...typical));
}

/** `undefined` leaves a param at its default, which may follow from the others. */
function paramArbitrary(param: Param, accepted: DrawnValues[string] | undefined): fc.Arbitrary<ParamValue | undefined> {
  if (accepted !== undefined) return fc.constantFrom(...accepted);
  if ('values' in param) return fc.constantFrom(...param.values);
  return param.kind === 'size' ? sizeArbitrary(param) : fc.constantFrom(undefined, ...param.draws);
}

/** Halves sizes in turn, since the largest alone may be held up by the others. */
function withinWork(spec: OpSpec, drawn: SomeParams, maxWork: number): Case | undefined {
  const sizes = sizesOf(spec).map(([name, { min = 1 }]) => ({ name, min }));
  const params = { ...drawn };
  for (let turn = 0; ; turn++) {
    const testCase = repairedCase(spec, params);
    if (testCase === undefined || workOf(testCase) <= maxWork) return testCase;
    const reducible = sizes.filter(({ name, min }) => Number(params[name]) > min);
    if (reducible.length === 0) return testCase;
    const { name, min } = reducible[turn % reducible.length];
    params[name] = Math.max(min, Math.floor(Number(params[name]) / 2));
  }
}

/** Valid cases in the given conventions, of about `maxWork` at most. The same seed gives the same list. */
export function sampleCases(
  spec: OpSpec,
  conventions: DrawnValues,
  options: { readonly seed: number; readonly count: number; readonly maxWork: number },
): Case[] {
  const fields = Object.entries(paramTable(spec)).map(([name, param]) => [
    name,
    paramArbitrary(param, conventions[name]),
  ]);
  const arbitrary = fc.record<SomeParams>(Object.fromEntries(fields));
  const drawn = fc.sample(arbitrary, { seed: options.seed, numRuns: options.count, unbiased: true });
  return drawn.flatMap((params) => withinWork(spec, params, options.maxWork) ?? []);
}
