/** Smaller cases that stand in for a call which would take too long. */
import { type Case, elementsOf, repairedCase, sizesOn, workOf } from '../case.ts';
import type { Level } from '../report.ts';

/** Drawing and sending an element takes about as long as this many multiplications. */
const WORK_AN_ELEMENT = 64;
/** The default level has room for the feed-forward matrix of a model of 8 billion parameters, or eight large experts. */
export const MAX_COST: Readonly<Record<Level, number>> = { quick: 5 * 2 ** 20, default: 5 * 2 ** 24, full: Infinity };
/** A size at which a kernel may take another path is not halved. */
const SMALLEST_HALVED = 16;
/** Halving a size that saves less than this only loses the model's value. */
const WORTHWHILE = 0.75;

export function costOfCall(testCase: Case): number {
  return Math.max(elementsOf(testCase), workOf(testCase) / WORK_AN_ELEMENT);
}

/** Halves the first of `names` that counts, again and again. */
function halvedUntil(isSmall: (each: Case) => boolean, testCase: Case, names: readonly string[]): Case[] {
  if (isSmall(testCase)) return [testCase];
  const { spec, params } = testCase;
  const smaller = names
    .filter((name) => Number(params[name]) >= SMALLEST_HALVED)
    .flatMap((name) => repairedCase(spec, { ...params, [name]: Math.ceil(Number(params[name]) / 2) }) ?? [])
    .find((each) => costOfCall(each) <= WORTHWHILE * costOfCall(testCase));
  return smaller === undefined ? [] : halvedUntil(isSmall, smaller, names);
}

/**
 * One case that is cut from its outer sizes on, and one from its inner. So one has whole matrices for a few experts, or
 * whole rows for a part of the vocabulary, and the other has every expert, or every row.
 */
export function cutDown(testCase: Case, isSmall: (each: Case) => boolean): Case[] {
  const names = sizesOn(testCase.spec, testCase.params).map(([name]) => name);
  const cuts = [names, names.toReversed()].flatMap((order) => halvedUntil(isSmall, testCase, order));
  return [...new Map(cuts.map((each) => [each.id, each])).values()];
}
