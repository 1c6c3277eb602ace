/** The input families that every formula gets. Once released, they keep their bytes. */
import { elementCount } from '../dtype.ts';
import type { OpSpec } from '../op-spec.ts';
import { isOn, type Params } from '../params.ts';
import type { Stream } from '../random.ts';
import { elements, type Source } from '../sources.ts';
import { writeValues } from '../tensor.ts';
import type { DeclaredInput } from './trace.ts';

interface Recipe {
  readonly about: string;
  readonly independent?: boolean;
  /** Draws `2·index` and the one after it are its own. */
  valueAt(index: number, stream: Stream, rowLength: number): number;
}

const sign = (index: number, stream: Stream): number => (stream.bits(2 * index + 1) < 0 ? -1 : 1);

const RECIPES: Readonly<Record<string, Recipe>> = {
  unit: { about: 'values in ±2', independent: true, valueAt: (index, stream) => stream.uniform(2 * index, -2, 2) },
  tiny: {
    about: 'sizes near 0.001, where an eps of 10⁻⁶ decides',
    independent: true,
    valueAt: (index, stream) => sign(index, stream) * stream.uniform(2 * index, 2 ** -11, 2 ** -9),
  },
  large: {
    about: 'values in ±300, whose exponentials overflow, as do their squares in f16',
    independent: true,
    valueAt: (index, stream) => stream.uniform(2 * index, -300, 300),
  },
  negative: {
    about: 'values from −300 to −110, whose exponentials vanish, and which are all below a maximum that starts at 0',
    valueAt: (index, stream) => stream.uniform(2 * index, -300, -110),
  },
  outliers: {
    about: 'values in ±1, and one in 32 up to 64 times larger',
    independent: true,
    valueAt: (index, stream) =>
      stream.uniform(2 * index, -1, 1) * (stream.integer(2 * index + 1, 1, 32) === 1 ? 64 : 1),
  },
  sparse: {
    about: 'mostly zeros, with ±1 at the end of each row and in one place of 8: sums are exact in 16 bits too',
    valueAt: (index, stream, rowLength) =>
      index % rowLength === rowLength - 1 || stream.integer(2 * index, 1, 8) === 1 ? sign(index, stream) : 0,
  },
  zeros: {
    about: 'every second row is zero, from the second on',
    valueAt: (index, stream, rowLength) =>
      Math.floor(index / rowLength) % 2 === 1 ? 0 : stream.uniform(2 * index, -2, 2),
  },
  integers: {
    about: '±1, ±2 and ±3: sums of products are exact in every order',
    valueAt: (index, stream) => sign(index, stream) * stream.integer(2 * index, 1, 3),
  },
};

/** A value outside the range is mirrored into it, or else drawn anew. */
function confined(value: number, low: number, high: number, redrawn: number): number {
  if (value >= low && value <= high) return value;
  if (-value >= low && -value <= high) return -value;
  if (Number.isFinite(high - low)) return low + (high - low) * redrawn;
  return high === Infinity ? low + Math.abs(value) : high - Math.abs(value);
}

export function rangeOf({ range = [-Infinity, Infinity] }: DeclaredInput, params: Params): readonly number[] {
  return typeof range === 'function' ? range(params) : range;
}

export function confinedSource(
  input: DeclaredInput,
  params: Params,
  valueAt: (index: number, stream: Stream) => number,
): Source {
  const [low, high] = rangeOf(input, params);
  if (low === -Infinity && high === Infinity) return elements(valueAt);
  return elements((index, stream) => confined(valueAt(index, stream), low, high, stream.unit(~index)));
}

/** The start of a shuffle of the whole numbers in the range. */
function distinct(low: number, high: number): Source {
  return (target, stream) => {
    const values = Float64Array.from({ length: high + 1 - low }, (_, index) => low + index);
    const count = elementCount(target.shape);
    for (let i = 0; i < count; i++) {
      const other = stream.integer(i, i, high - low);
      [values[i], values[other]] = [values[other], values[i]];
    }
    writeValues(target, 0, values.subarray(0, count));
  };
}

function sourceOf(recipe: Recipe, input: DeclaredInput, params: Params): Source {
  const [low, high] = rangeOf(input, params);
  if (input.distinct) return distinct(low, high);
  if (input.type === 'i32') return elements((index, stream) => stream.integer(index, low, high));
  if (recipe === RECIPES.unit && Number.isFinite(high - low))
    return elements((index, stream) => stream.uniform(index, low, high));
  const length = Object.values(input.shape(params)).at(-1) ?? 1;
  return confinedSource(input, params, (index, stream) => recipe.valueAt(index, stream, length));
}

/** A spec's own families replace those of the same name, and its `uniform` replaces `unit`. */
export function derivedFamilies(inputs: readonly DeclaredInput[], own: OpSpec['families']): OpSpec['families'] {
  const families = Object.entries(RECIPES).map(([name, recipe]): [string, OpSpec['families'][string]] => {
    const draw = (params: Params): Record<string, Source> =>
      Object.fromEntries(
        inputs.filter((input) => isOn(input, params)).map((input) => [input.name, sourceOf(recipe, input, params)]),
      );
    return [
      name === 'unit' && 'uniform' in own ? 'uniform' : name,
      { about: recipe.about, independent: recipe.independent, draw },
    ];
  });
  return { ...Object.fromEntries(families), ...own };
}
