/** Says which terms of a formula's sum a kernel loses or doubles: "key 383", "columns from 2,048 on". */
import { type Case, elementsOf, repairedCase, sizeNames, workOf } from '../case.ts';
import type { ExpectedOutputs } from '../fault.ts';
import { type DerivedSpec, isDerived } from '../formula/derive.ts';
import { cached, spread } from '../helpers.ts';
import { judge } from '../trial/judge.ts';
import { formatCount, listSome } from '../words.ts';
import { isFiniteResult, type Observation } from './group.ts';
import { fits, reproduces, type Sample } from './match.ts';
import { type Investigation, sampleOf } from './reproduce.ts';
import { Sum, type SumId, sumsOf } from './sums.ts';
import { effectsOf } from './term-effects.ts';
import { type Guess, listOf, TermFit } from './term-fit.ts';

/** Each case is run again, and costs a few references for each sum. */
const MAX_CASES = 4;
const MAX_WORK = 2 ** 27;
const MAX_ELEMENTS = 2 ** 23;
/** An inner sum costs two references for each of its terms, and even the smallest is not free. */
const MAX_WORK_OF_EFFECTS = 2 ** 25;
const WORK_OF_A_CALL = 2 ** 14;
const USUAL_HEAD = 128;
const MAX_SUMS = 6;
const MAX_LEADS = 3;
/** A fit may miss what another case's guess then explains. */
const MAX_MISFITS = 1;
/** An error nearer to the radius than this may be too much rounding for a fit. */
const MIN_CLEAR_RATIO = 4;
/** Among thousands of guesses, one fits a few numbers by chance. */
const MIN_ELEMENTS_ALONE = 4;
const MAX_ALTERNATIVES = 4;
const MAX_GUESSES_CONFIRMED = 16;
/** With more guesses than this that fit alike, a case can only confirm those of another. */
const MAX_TIES = 48;
const MAX_WORK_OF_A_TWIN = 2 ** 23;

function canAffordEffects(testCase: Case, terms: number): boolean {
  return terms * (workOf(testCase) + elementsOf(testCase) + WORK_OF_A_CALL) <= MAX_WORK_OF_EFFECTS;
}

/** Nothing if it would cost too much. */
function fitOf(sum: Sum, { drawn, outputs }: Sample): TermFit | undefined {
  if (sum.id.isInner) {
    const effects = canAffordEffects(drawn, sum.length) ? effectsOf(sum, outputs) : undefined;
    return effects && new TermFit(effects.terms, effects.errors);
  }
  const shifts = sum.shiftsTo(outputs);
  const terms = sum.terms(shifts);
  return terms && new TermFit(terms, shifts);
}

/** One sum in a case that the kernel has run. `rank` counts the formula's sums from the last. */
class SumInCase {
  readonly sample: Sample;
  readonly sum: Sum;
  readonly fit: TermFit | undefined;

  constructor(sample: Sample, rank: number) {
    const { spec, inputs, params } = sample.drawn;
    this.sample = sample;
    this.sum = new Sum((spec as DerivedSpec).callOn(inputs, params), sumsIn(sample.drawn)[rank]);
    this.fit = fitOf(this.sum, sample);
  }

  placesOf(guess: Guess): number[] {
    return listOf(guess.placesIn(this.sum.length));
  }

  private outputsUnder(guess: Guess): ExpectedOutputs {
    return this.sum.outputsWith(new Set(this.placesOf(guess)), guess.times, this.sample.arithmetic);
  }

  allows(guess: Guess): boolean {
    return fits(this.outputsUnder(guess), this.sample.outputs);
  }

  /** The fit only proposes. This holds the guess to the same test as a known fault. */
  confirms(guess: Guess): boolean {
    return reproduces(this.outputsUnder(guess), this.sample);
  }
}

/** The guesses that fit one case, less those that the other cases speak against. */
interface Lead {
  readonly cited: SumInCase;
  readonly guesses: readonly Guess[];
  /** The cases that each of them explains. */
  readonly support: number;
}

function leadOf(cited: SumInCase, guesses: readonly Guess[], all: readonly SumInCase[]): Lead {
  const supports = guesses.map((guess) => all.filter(({ fit }) => fit?.explains(guess)).length);
  const support = Math.max(...supports);
  return { cited, guesses: guesses.filter((_, index) => supports[index] === support), support };
}

function nounOf({ step, id, isScore }: Sum): { noun: string; along: string } {
  if (id.keySums !== undefined) return { noun: 'key', along: '' };
  if (isScore) return { noun: 'element', along: ' of a head' };
  const axis = step.args.map(({ axes }) => axes.at(-1)).find((name) => name !== undefined);
  if (axis === 'cols') return { noun: 'column', along: '' };
  return { noun: 'term', along: axis === undefined || axis === 'terms' ? '' : ` along ${axis}` };
}

function subjectOf({ step, id, isScore }: Sum): { subject: string; aside?: string } {
  if (id.keySums === 'values') return { subject: 'the sum of values', aside: ", but the softmax's total is right" };
  if (id.keySums === 'total') return { subject: "the softmax's total", aside: ', but the sum of values is right' };
  if (step.kind === 'softmax') return { subject: "the softmax's total" };
  return { subject: isScore ? 'q·k' : id.isInner ? 'an inner sum' : 'the sum' };
}

function describePlaces(places: readonly number[], sum: Sum): string {
  const { noun } = nounOf(sum);
  const numbers = places.map(formatCount);
  if (places.length === 1) return `${noun} ${numbers[0]}`;
  const step = places[1] - places[0];
  if (step > 1) return `${noun}s ${listSome(numbers, 3)} (one in every ${formatCount(step)})`;
  const isToEnd = places.at(-1) === sum.length - 1;
  return isToEnd ? `${noun}s from ${numbers[0]} on` : `${noun}s ${numbers[0]} to ${numbers.at(-1)}`;
}

function alternativesOf({ cited, guesses }: Lead): string[] {
  const texts = guesses.map((guess) => {
    const places = describePlaces(cited.placesOf(guess), cited.sum);
    return guess.times === 0 ? `leaves out ${places}` : `counts ${places} twice`;
  });
  return [...new Set(texts)];
}

function describeLead(lead: Lead): string {
  const { sum, sample } = lead.cited;
  const { noun, along } = nounOf(sum);
  const { subject, aside = '' } = subjectOf(sum);
  const blocks = lead.guesses.map(({ block }) => block).sort((a = 0, b = 0) => a - b);
  const ruleText = blocks.includes(undefined) ? '' : ` (the last partial block of ${blocks.join(' or ')})`;
  const what = `${alternativesOf(lead).join(', or ')}${ruleText}${aside}`;
  return `${subject} over ${formatCount(sum.length)} ${noun}s${along} ${what}, in ${sample.drawn.id}`;
}

type Run = (testCase: Case) => Promise<Sample | undefined>;

const sumsIn = ({ spec, params }: Case): SumId[] => sumsOf((spec as DerivedSpec).formulaAt(params));

/**
 * The terms of a probe are alike, so other terms or quite another bug may give the same outputs. Random inputs of the
 * same sizes tell those apart, even in a case that passes.
 */
async function checkedOnTwin(lead: Lead, rank: number, run: Run): Promise<Lead | undefined> {
  const { drawn } = lead.cited.sample;
  const twin = repairedCase(drawn.spec, { ...drawn.params, input: Object.keys(drawn.spec.families)[0] });
  const isNeeded = twin && twin.id !== drawn.id && workOf(twin) <= MAX_WORK_OF_A_TWIN;
  const sample = isNeeded ? await run(twin) : undefined;
  if (sample === undefined) return lead;
  const inTwin = new SumInCase(sample, rank);
  const { guesses } = leadOf(lead.cited, lead.guesses, [inTwin]);
  return inTwin.allows(guesses[0]) ? { ...lead, guesses } : undefined;
}

/** Where one term explains all that the cases show, "one in every 256" only adds terms that no case speaks of. */
function withoutWiderStrides({ cited, guesses }: Lead): Guess[] {
  const alone = guesses.filter((guess) => cited.placesOf(guess).length === 1);
  const isWider = (guess: Guess, single: Guess): boolean => {
    const places = cited.placesOf(guess);
    return places[1] > places[0] + 1 && guess.times === single.times && places.includes(cited.placesOf(single)[0]);
  };
  return guesses.filter((guess) => !alone.some((single) => isWider(guess, single)));
}

/** Whether more outputs confirm the lead than the few that it was fitted to. */
function isConfirmed({ cited, guesses: [guess] }: Lead, cases: readonly SumInCase[]): boolean {
  if (cited.placesOf(guess).length === cited.sum.length || !cited.confirms(guess)) return false;
  return cited.sum.elements >= MIN_ELEMENTS_ALONE || cases.some((other) => other !== cited && other.confirms(guess));
}

function isClear({ drawn, outputs, arithmetic }: Sample): boolean {
  return judge(outputs, drawn.expectedFor(outputs, arithmetic)).ratio > MIN_CLEAR_RATIO;
}

async function describeSum(samples: readonly Sample[], rank: number, run: Run): Promise<string | undefined> {
  if (samples.some(({ drawn }) => sumsIn(drawn).length <= rank)) return undefined;
  const cases: SumInCase[] = [];
  const guessesIn = new Map<SumInCase, Guess[]>();
  for (const sample of samples) {
    const next = new SumInCase(sample, rank);
    const guesses = next.fit?.bestGuesses() ?? [];
    cases.push(next);
    if (guesses.length > 0 && next.allows(guesses[0])) guessesIn.set(next, guesses);
    // Most bugs are of another kind, and the small cases show that cheaply.
    if (cases.filter((each) => each.fit && !guessesIn.has(each) && isClear(each.sample)).length > MAX_MISFITS)
      return undefined;
  }
  // The smallest failure may lose one term where a longer one shows a range.
  const lostIn = ({ cited, guesses }: Lead): number => cited.placesOf(guesses[0]).length;
  const leads = [...guessesIn]
    .filter(([, guesses]) => guesses.length <= MAX_TIES)
    .map(([cited, guesses]) => leadOf(cited, guesses, cases))
    .sort(
      (a, b) => b.support - a.support || alternativesOf(a).length - alternativesOf(b).length || lostIn(b) - lostIn(a),
    )
    .slice(0, MAX_LEADS);
  let checked: Lead | undefined;
  for (const lead of leads) checked ??= isConfirmed(lead, cases) ? await checkedOnTwin(lead, rank, run) : undefined;
  if (checked === undefined || checked.guesses.length > MAX_GUESSES_CONFIRMED) return undefined;
  const isOpen = alternativesOf(checked).length > 1;
  const guesses = checked.guesses.filter((guess) => !isOpen || checked.cited.confirms(guess));
  const lead = { ...checked, guesses: withoutWiderStrides({ ...checked, guesses }) };
  if (guesses.length === 0 || alternativesOf(lead).length > MAX_ALTERNATIVES) return undefined;
  const isExplained = (each: SumInCase): boolean =>
    guessesIn.has(each) || lead.guesses.some((guess) => each.allows(guess));
  return cases.every(isExplained) ? describeLead(lead) : undefined;
}

/** A long sum says which terms it has lost only if it has several rows. */
function showsLostTerms(testCase: Case): boolean {
  const longest = Math.max(...sizeNames(testCase.spec).map((name) => Number(testCase.params[name])));
  return longest >= MIN_ELEMENTS_ALONE ** 2 && workOf(testCase) >= MIN_ELEMENTS_ALONE * longest;
}

function chosenFrom(sorted: readonly Case[]): Case[] {
  const showing = sorted.filter(showsLostTerms);
  return spread(showing.length > 1 ? showing : sorted, MAX_CASES);
}

/** Nothing, unless lost or doubled terms reproduce the outputs of every failure that is tried. */
export async function describeLostTerms(
  failures: readonly Observation[],
  { kernel, rerun }: Investigation,
): Promise<string | undefined> {
  if (!isDerived(kernel.spec)) return undefined;
  const finite = failures.filter(isFiniteResult);
  const affordable = finite
    .filter(({ testCase, cost }) => cost <= MAX_WORK && elementsOf(testCase) <= MAX_ELEMENTS)
    .sort((a, b) => a.cost - b.cost)
    .map(({ testCase }) => testCase);
  // A lost term makes a NaN only where it was the only one.
  if (affordable.length === 0 || 2 * finite.length < failures.length) return undefined;
  const sums = sumsIn(affordable[0]).slice(0, MAX_SUMS);
  if (sums.length === 0) return undefined;

  const known = new Map<string, Promise<Sample | undefined>>();
  const run: Run = (testCase) =>
    cached(known, testCase.id, () => rerun(testCase).then((again) => again && sampleOf(again)));
  const cheap = affordable.filter((testCase) => canAffordEffects(testCase, USUAL_HEAD));
  for (const [rank, { isInner }] of sums.entries()) {
    const samples: Sample[] = [];
    for (const testCase of chosenFrom(isInner && cheap.length > 0 ? cheap : affordable))
      samples.push(...[(await run(testCase)) ?? []].flat());
    const description = await describeSum(samples, rank, run);
    if (description !== undefined) return description;
  }
  return undefined;
}
