/** Says which terms of a formula's sum a kernel loses or doubles: "key 383", "columns from 2,048 on". */
import { type Case, elementsOf, repairedCase, workOf } from '../case.ts';
import { type DerivedSpec, isDerived } from '../formula/derive.ts';
import { isSoftmaxProduct } from '../formula/softmax-product.ts';
import { formatCount, listSome } from '../words.ts';
import type { Observation } from './group.ts';
import { reproduces, type Sample, spread } from './match.ts';
import type { Investigation } from './reproduce.ts';
import { Sum, type SumId, sumsOf } from './sums.ts';
import { type Guess, listOf, TermFit } from './term-fit.ts';

/** Each case is run again, and costs a few references for each sum. */
const MAX_CASES = 4;
const MAX_WORK = 2 ** 27;
const MAX_ELEMENTS = 2 ** 23;
const MAX_SUMS = 4;
/** Among thousands of guesses, one fits a few numbers by chance. */
const MIN_ELEMENTS_ALONE = 4;
const MAX_ALTERNATIVES = 8;

/** One sum in a case that the kernel has run. */
class SumInCase {
  readonly sample: Sample;
  readonly sum: Sum;
  readonly fit: TermFit | undefined;

  constructor(sample: Sample, id: SumId) {
    const { spec, inputs, params } = sample.drawn;
    this.sample = sample;
    this.sum = new Sum((spec as DerivedSpec).callOn(inputs, params), id);
    this.fit = TermFit.of(this.sum, this.sum.shiftsTo(sample.outputs));
  }

  placesOf(guess: Guess): number[] {
    return listOf(guess.placesIn(this.sum.length));
  }

  /** The fit only proposes. This holds the guess to the same test as a known fault. */
  confirms(guess: Guess): boolean {
    const places = new Set(this.placesOf(guess));
    if (places.size === 0 || places.size === this.sum.length) return false;
    const times = (place: number): number => (places.has(place) ? guess.times : 1);
    return reproduces(this.sum.outputsWith(times, this.sample.arithmetic), this.sample);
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

function describeLead(lead: Lead, { valuesOnly }: SumId): string {
  const { sum, sample } = lead.cited;
  const { noun, along } = nounOf(sum);
  const subject = valuesOnly ? 'the sum of values' : sum.step.kind === 'softmax' ? "the softmax's total" : 'the sum';
  const [{ rule }, ...others] = lead.guesses;
  const ruleText = rule !== undefined && others.length === 0 ? ` (${rule})` : '';
  const what = `${alternativesOf(lead).join(', or ')}${ruleText}${valuesOnly ? ", but the softmax's total is right" : ''}`;
  return `${subject} over ${formatCount(sum.length)} ${noun}s${along} ${what}, in ${sample.drawn.id}`;
}

type Run = (testCase: Case) => Promise<Sample | undefined>;

const hasSum = ({ spec, params }: Case, { signature }: SumId): boolean =>
  sumsOf((spec as DerivedSpec).formulaAt(params)).some((sum) => sum.signature === signature);

/** A probe's terms are all alike. Random ones of the same sizes tell them apart, even in a case that passes. */
async function narrowed(lead: Lead, id: SumId, run: Run): Promise<Lead> {
  const { spec, params } = lead.cited.sample.drawn;
  const twin = repairedCase(spec, { ...params, input: Object.keys(spec.families)[0] });
  const sample = twin && alternativesOf(lead).length > 1 ? await run(twin) : undefined;
  return sample ? { ...leadOf(lead.cited, lead.guesses, [new SumInCase(sample, id)]), support: lead.support } : lead;
}

async function describeSum(samples: readonly Sample[], id: SumId, run: Run): Promise<string | undefined> {
  if (!samples.every(({ drawn }) => hasSum(drawn, id))) return undefined;
  const cases: SumInCase[] = [];
  const guessesIn = new Map<SumInCase, Guess[]>();
  for (const sample of samples) {
    const next = new SumInCase(sample, id);
    const guesses = next.fit?.bestGuesses() ?? [];
    cases.push(next);
    if (guesses.length > 0 && next.confirms(guesses[0])) guessesIn.set(next, guesses);
    // Most bugs are of another kind, and the small cases show that cheaply.
    else if (cases.length > guessesIn.size + 1 && next.fit !== undefined) return undefined;
  }
  const leads = [...guessesIn]
    .map(([cited, guesses]) => leadOf(cited, guesses, cases))
    .filter(({ cited, support }) => support > 1 || cited.sum.elements >= MIN_ELEMENTS_ALONE);
  // The smallest failure may lose one term where a longer one shows a range.
  const lostIn = ({ cited, guesses }: Lead): number => cited.placesOf(guesses[0]).length;
  const [best] = leads.sort(
    (a, b) => b.support - a.support || alternativesOf(a).length - alternativesOf(b).length || lostIn(b) - lostIn(a),
  );
  const lead = best && (await narrowed(best, id, run));
  if (lead === undefined || alternativesOf(lead).length > MAX_ALTERNATIVES) return undefined;
  const explainsAll = cases.every((each) => guessesIn.has(each) || each.confirms(lead.guesses[0]));
  return explainsAll ? describeLead(lead, id) : undefined;
}

/** Nothing, unless lost or doubled terms reproduce the outputs of every failure that is tried. */
export async function describeLostTerms(
  failures: readonly Observation[],
  { kernel, rerun }: Investigation,
): Promise<string | undefined> {
  const { spec } = kernel;
  if (!isDerived(spec)) return undefined;
  const finite = failures.filter(({ result }) => result.symptoms?.length === 1);
  const affordable = finite
    .map(({ testCase }) => testCase)
    .filter((testCase) => workOf(testCase) <= MAX_WORK && elementsOf(testCase) <= MAX_ELEMENTS)
    .sort((a, b) => workOf(a) - workOf(b));
  // A lost term makes a NaN only where it was the only one.
  if (affordable.length === 0 || 2 * finite.length < failures.length) return undefined;
  const sums = sumsOf(spec.formulaAt(affordable[0].params)).slice(0, MAX_SUMS);
  if (sums.length === 0) return undefined;

  const run: Run = async (testCase) => {
    const { drawn, trial } = (await rerun(testCase)) ?? {};
    if (drawn === undefined || trial?.judgement === undefined) return undefined;
    return { drawn, outputs: trial.judgement.outputs, arithmetic: trial.arithmetic, previous: undefined };
  };
  const samples: Sample[] = [];
  for (const testCase of spread(affordable, MAX_CASES)) samples.push(...[(await run(testCase)) ?? []].flat());
  for (const id of sums) {
    const description = await describeSum(samples, id, run);
    if (description !== undefined) return description;
  }
  return undefined;
}
