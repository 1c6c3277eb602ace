/** Says which terms of a formula's sum a kernel loses or doubles: "key 383", "columns from 2,048 on". */
import { type Case, elementsOf, repairedCase, sizeNames, workOf } from '../case.ts';
import type { ExpectedOutputs } from '../fault.ts';
import { type DerivedSpec, isDerived } from '../formula/derive.ts';
import { isSoftmaxProduct } from '../formula/softmax-product.ts';
import { formatCount, listSome } from '../words.ts';
import { isFiniteResult, type Observation } from './group.ts';
import { fits, reproduces, type Sample, spread } from './match.ts';
import { type Investigation, sampleOf } from './reproduce.ts';
import { Sum, type SumId, sumsOf } from './sums.ts';
import { type Guess, listOf, TermFit } from './term-fit.ts';

/** Each case is run again, and costs a few references for each sum. */
const MAX_CASES = 4;
const MAX_WORK = 2 ** 27;
const MAX_ELEMENTS = 2 ** 23;
const MAX_SUMS = 4;
const MAX_LEADS = 3;
/** A fit may miss what another case's guess then explains. */
const MAX_MISFITS = 1;
/** Among thousands of guesses, one fits a few numbers by chance. */
const MIN_ELEMENTS_ALONE = 4;
const MAX_ALTERNATIVES = 4;
const MAX_GUESSES_CONFIRMED = 16;
/** With more guesses than this that fit alike, a case can only confirm those of another. */
const MAX_TIES = 48;
const MAX_WORK_OF_A_TWIN = 2 ** 23;

/** One sum in a case that the kernel has run. `rank` counts the formula's sums from the last. */
class SumInCase {
  readonly sample: Sample;
  readonly sum: Sum;
  readonly fit: TermFit | undefined;

  constructor(sample: Sample, rank: number) {
    const { spec, inputs, params } = sample.drawn;
    this.sample = sample;
    this.sum = new Sum((spec as DerivedSpec).callOn(inputs, params), sumsIn(sample.drawn)[rank]);
    this.fit = TermFit.of(this.sum, this.sum.shiftsTo(sample.outputs));
  }

  placesOf(guess: Guess): number[] {
    return listOf(guess.placesIn(this.sum.length));
  }

  private outputsUnder(guess: Guess): ExpectedOutputs {
    const places = new Set(this.placesOf(guess));
    return this.sum.outputsWith((place) => (places.has(place) ? guess.times : 1), this.sample.arithmetic);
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

function nounOf({ step }: Sum): { noun: string; along: string } {
  if (isSoftmaxProduct(step)) return { noun: 'key', along: '' };
  const axis = step.args.map(({ axes }) => axes.at(-1)).find((name) => name !== undefined);
  return axis === 'cols' ? { noun: 'column', along: '' } : { noun: 'term', along: axis ? ` along ${axis}` : '' };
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
  const { valuesOnly } = sum;
  const subject = valuesOnly ? 'the sum of values' : sum.step.kind === 'softmax' ? "the softmax's total" : 'the sum';
  const blocks = lead.guesses.map(({ block }) => block).sort((a = 0, b = 0) => a - b);
  const ruleText = blocks.includes(undefined) ? '' : ` (the last partial block of ${blocks.join(' or ')})`;
  const what = `${alternativesOf(lead).join(', or ')}${ruleText}${valuesOnly ? ", but the softmax's total is right" : ''}`;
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

/** Whether more outputs confirm the lead than the few that it was fitted to. */
function isConfirmed({ cited, guesses: [guess] }: Lead, cases: readonly SumInCase[]): boolean {
  if (cited.placesOf(guess).length === cited.sum.length || !cited.confirms(guess)) return false;
  return cited.sum.elements >= MIN_ELEMENTS_ALONE || cases.some((other) => other !== cited && other.confirms(guess));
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
    if (cases.filter((each) => each.fit && !guessesIn.has(each)).length > MAX_MISFITS) return undefined;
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
  const lead = { ...checked, guesses: checked.guesses.filter((guess) => !isOpen || checked.cited.confirms(guess)) };
  if (lead.guesses.length === 0 || alternativesOf(lead).length > MAX_ALTERNATIVES) return undefined;
  const isExplained = (each: SumInCase): boolean =>
    guessesIn.has(each) || lead.guesses.some((guess) => each.allows(guess));
  return cases.every(isExplained) ? describeLead(lead) : undefined;
}

/** A long sum says which terms it has lost only if it has several rows. */
function showsLostTerms(testCase: Case): boolean {
  const longest = Math.max(...sizeNames(testCase.spec).map((name) => Number(testCase.params[name])));
  return longest >= MIN_ELEMENTS_ALONE ** 2 && workOf(testCase) >= MIN_ELEMENTS_ALONE * longest;
}

/** The costliest cases are left out where there are plenty. */
function chosenFrom(sorted: readonly Case[]): Case[] {
  const showing = sorted.filter(showsLostTerms);
  const among = showing.length > 1 ? showing : sorted;
  return spread(among.slice(0, Math.max(2, Math.ceil(0.75 * among.length))), MAX_CASES);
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

  const run: Run = async (testCase) => {
    const again = await rerun(testCase);
    return again && sampleOf(again);
  };
  const samples: Sample[] = [];
  for (const testCase of chosenFrom(affordable)) samples.push(...[(await run(testCase)) ?? []].flat());
  for (const rank of sums.keys()) {
    const description = await describeSum(samples, rank, run);
    if (description !== undefined) return description;
  }
  return undefined;
}
