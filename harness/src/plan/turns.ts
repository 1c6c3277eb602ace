/** A kernel with few rows, or one query, cannot sweep a long sum in one case. Its sweep then goes on over several. */
import { type Case, conventionsOf, elementsOf, INPUT_TURN } from '../case.ts';
import { changed } from './search.ts';

/** Longer sums are only probed at their ends. */
const MAX_LENGTH = 16_384;
/** What the turns of one sweep may cost together. */
const MAX_ELEMENTS = 2 ** 26;
const MAX_TURNS = 520;

/** For each sum and length among these cases, the further turns of the case that needs the fewest. */
export function furtherTurns(cases: readonly Case[]): Case[] {
  const fewest = new Map<string, { testCase: Case; turns: number }>();
  for (const testCase of cases) {
    const { spec, params } = testCase;
    const cover = spec.families[String(params.input)].cover?.(params);
    if (cover === undefined || cover.length > MAX_LENGTH) continue;
    const key = [params.input, cover.length, ...Object.keys(conventionsOf(spec)).map((name) => params[name])].join();
    if (cover.turns < (fewest.get(key)?.turns ?? Infinity)) fewest.set(key, { testCase, turns: cover.turns });
  }
  return [...fewest.values()].flatMap(({ testCase, turns }) => {
    const count = Math.min(turns, MAX_TURNS, Math.floor(MAX_ELEMENTS / elementsOf(testCase)));
    return Array.from({ length: count }, (_, turn) =>
      turn === 0 ? [] : changed(testCase, { [INPUT_TURN]: turn }),
    ).flat();
  });
}
