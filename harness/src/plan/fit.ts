import { type Case, paramTable, repairedCase, workOf } from '../case.ts';
import { roundUp } from '../dtype.ts';
import type { Param, ParamValue } from '../params.ts';
import { Stream } from '../random.ts';
import type { Lane } from '../run/lane.ts';

const POWERS_OF_TWO = Array.from({ length: 15 }, (_, power) => 2 ** power);
const MODEL_SIZES = [
  3, 5, 6, 7, 12, 14, 24, 28, 40, 48, 80, 96, 112, 192, 384, 576, 768, 896, 1536, 2560, 3072, 3584, 5120,
];
const TILES = [2, 4, 8, 16, 32, 64, 128, 256, 512, 1024];
const SEARCH_ROUNDS = 20;
const CANDIDATES_A_ROUND = 1000;
const MOST_WORK_SEARCHED = 2 ** 28;
const SMALL_WORK = 2 ** 21;

function searchValue(param: Param, hints: readonly number[], stream: Stream): ParamValue | undefined {
  if ('values' in param) return stream.pick(0, [param.values[0], ...param.values]);
  if (param.kind === 'real') return stream.pick(0, [undefined, undefined, undefined, ...param.draws]);
  const pools = [
    [undefined],
    [param.min ?? 1],
    param.typical ?? [],
    hints,
    POWERS_OF_TWO,
    POWERS_OF_TWO.slice(0, 7),
    MODEL_SIZES,
  ];
  return stream.pick<number | undefined>(
    1,
    stream.pick(
      0,
      pools.filter((pool) => pool.length > 0),
    ),
  );
}

/** Looks for any case that a narrow kernel supports. The numbers in its reasons are tried often. */
export async function searchSupported(lane: Lane, reasons: readonly string[]): Promise<Case | undefined> {
  const hints = [...new Set(reasons.join(' ').match(/\d+/g))].map(Number);
  const searched = Object.entries(lane.spec.params);
  for (let round = 0; round < SEARCH_ROUNDS; round++) {
    const candidates = Array.from({ length: CANDIDATES_A_ROUND }, (_, index) => {
      const pairs = searched.map(([name, param]) => {
        const stream = new Stream(`${round}/${index}/${name}`);
        const listed = lane.conventions[name] ?? lane.kernel.accepts[name];
        return [name, listed === undefined ? searchValue(param, hints, stream) : stream.pick(0, listed)];
      });
      return repairedCase(lane.spec, { ...lane.usualConventions, ...Object.fromEntries(pairs) }) ?? [];
    });
    const found = await lane.supported(
      candidates.flat().filter((candidate) => workOf(candidate) <= MOST_WORK_SEARCHED),
    );
    if (found.length > 0) return found.reduce((a, b) => (workOf(b) < workOf(a) ? b : a));
  }
  return undefined;
}

/** `current` with one param moved to the wanted value, or for a size to the next whole tile. */
function stepsToward(current: Case, wanted: Case, name: string, mostWork: number): Case[] {
  const value = wanted.params[name];
  if (current.params[name] === value) return [];
  const isSize = paramTable(current.spec)[name].kind === 'size';
  const values = new Set(isSize ? [value, ...TILES.map((tile) => roundUp(Number(value), tile))] : [value]);
  const steps = [...values].flatMap((step) => repairedCase(current.spec, { ...current.params, [name]: step }) ?? []);
  return steps.filter((step) => workOf(step) <= mostWork);
}

/** For each wanted case, the nearest that the kernel supports: from a supported one, a param at a time. */
export async function fitCases(lane: Lane, anchor: Case, wanted: readonly Case[]): Promise<Case[]> {
  const fitted = wanted.map(() => anchor);
  const names = Object.keys(paramTable(lane.spec));
  // Twice, because one param may be held by another that comes later.
  for (const name of [...names, ...names]) {
    const steps = wanted.map((target, index) =>
      stepsToward(fitted[index], target, name, Math.max(SMALL_WORK, 2 * workOf(anchor), 2 * workOf(target))),
    );
    const supported = new Set(await lane.supported(steps.flat()));
    for (const [index, options] of steps.entries())
      fitted[index] = options.find((step) => supported.has(step)) ?? fitted[index];
  }
  return fitted;
}
