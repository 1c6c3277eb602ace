import { INPUT_TURN } from '@opdiff/harness/case';
import { distinct, distinctBy } from '@opdiff/reports/overview';
import type { CaseSelection } from './expectations.ts';
import { type CaseParams, type Condition, holds, selected, termText } from './pattern.ts';

const TILES = [2, 4, 8, 16, 32, 64, 128, 256, 512, 1024];
const MAX_TERMS = 4;
const BEAM = 8;
/** Values of one param that terms are tried with. Thousands of random cases would otherwise cost their square. */
const MAX_VALUES = 64;
/** A pattern drawn from fewer cases is a coincidence. */
const MIN_CASES_A_PATTERN = 3;
/** What a term costs a reader, against one listed case. */
const TERM_COST = 0.9;
const PLAIN_VALUE = /^[\w.+-]+$/;

/** Terms that all hold, with the cases on each side that they match. */
interface PatternRule {
  readonly terms: readonly Condition[];
  readonly wanted: readonly CaseParams[];
  readonly unwanted: readonly CaseParams[];
}

/** The likeliest causes come first, and win ties. Limits lie at passing values, so that they fit other seeds too. */
function candidateTerms({ wanted, unwanted }: PatternRule): Condition[] {
  const names = distinct(wanted.flatMap(({ params }) => Object.keys(params))).filter((name) => name !== INPUT_TURN);
  const valuesIn = (cases: readonly CaseParams[], param: string): string[] =>
    distinct(cases.map(({ params }) => String(params[param] ?? '')))
      .filter((value) => PLAIN_VALUE.test(value))
      .slice(0, MAX_VALUES);
  const sizes = names.filter((name) => wanted.every(({ params }) => Number.isInteger(params[name])));
  const choices = names.filter((name) => !sizes.includes(name));
  const terms = (params: readonly string[], operator: string, values: (param: string) => string[]): Condition[] =>
    params.flatMap((param) => values(param).map((value) => ({ param, operator, values: [value] })));
  const tileTerms = (operator: string): Condition[] =>
    sizes.flatMap((param) => TILES.map((modulus) => ({ param, modulus, operator, values: ['0'] })));
  return [
    ...terms(choices, '=', (param) => valuesIn(wanted, param)),
    ...terms(choices, '!=', (param) => valuesIn(unwanted, param)),
    ...terms(sizes, '>', (param) => valuesIn(unwanted, param)),
    ...tileTerms('!='),
    ...tileTerms('='),
    ...terms(sizes, '=', (param) => valuesIn(wanted, param)),
    ...terms(sizes, '<', (param) => valuesIn(unwanted, param)),
    ...terms(sizes, '>', () => sizes),
  ];
}

function narrowed(rule: PatternRule, term: Condition): PatternRule {
  const kept = ({ params }: CaseParams): boolean => holds(term, params);
  return { terms: [...rule.terms, term], wanted: rule.wanted.filter(kept), unwanted: rule.unwanted.filter(kept) };
}

function purity({ wanted, unwanted }: PatternRule): number {
  return Math.log(wanted.length / (wanted.length + unwanted.length));
}

function gainOver(before: PatternRule, after: PatternRule): number {
  return after.wanted.length * (purity(after) - purity(before));
}

/** How many lines the rule spares the file, against listing its cases. */
function saving({ terms, wanted, unwanted }: PatternRule): number {
  return wanted.length - unwanted.length - TERM_COST * terms.length;
}

/** The rule with one more term, in each way that tells the sides apart better, with its information gain. */
function refinements(rule: PatternRule): { option: PatternRule; gain: number }[] {
  return candidateTerms(rule)
    .map((term) => narrowed(rule, term))
    .filter((option) => option.wanted.length >= MIN_CASES_A_PATTERN)
    .map((option) => ({ option, gain: gainOver(rule, option) }))
    .filter(({ gain }) => gain > 0);
}

/** A beam search over terms, by information gain as in Quinlan's FOIL. The rule that saves most wins. */
function bestRule(start: PatternRule): PatternRule {
  let best = start;
  let beam = [start];
  for (let length = 0; length < MAX_TERMS; length++) {
    const options = beam.flatMap((rule) => {
      const ranked = refinements(rule).sort((a, b) => b.gain - a.gain);
      // One term of each form, or the beam would fill with neighbouring limits on one param.
      const forms = distinctBy(ranked, ({ option }) => termText({ ...option.terms[length], values: [] }));
      return forms.slice(0, BEAM).map(({ option }) => option);
    });
    for (const option of options) if (saving(option) > saving(best)) best = option;
    const promising = options.filter(
      (option) => option.unwanted.length > 0 && saving({ ...option, unwanted: [] }) > saving(best),
    );
    beam = promising.sort((a, b) => gainOver(start, b) - gainOver(start, a)).slice(0, BEAM);
  }
  return best;
}

function learnRules(failing: readonly CaseParams[], others: readonly CaseParams[]): PatternRule[] {
  const rules: PatternRule[] = [];
  let left = failing;
  while (left.length >= MIN_CASES_A_PATTERN) {
    const rule = bestRule({ terms: [], wanted: left, unwanted: others });
    if (saving(rule) <= 1) break;
    rules.push(rule);
    left = left.filter((each) => !rule.wanted.includes(each));
  }
  return rules;
}

function idsOf(cases: readonly CaseParams[]): string[] | undefined {
  return cases.length === 0 ? undefined : distinct(cases.map(({ id }) => id)).sort();
}

/**
 * A short selection that takes in every failing case and no passing one: patterns for the bulk, and ids for what they
 * get wrong. It tries to leave out the `unrelated` failures too, but lists none of them.
 */
export function learnSelection(
  failing: readonly CaseParams[],
  passing: readonly CaseParams[],
  unrelated: readonly CaseParams[] = [],
): CaseSelection {
  if (passing.length + unrelated.length === 0) return {};
  const rules = learnRules(failing, [...passing, ...unrelated]);
  if (rules.some(({ terms }) => terms.length === 0)) return { except: idsOf(passing) };
  const patterns = rules.map(({ terms }) => terms.map(termText).join(', '));
  const matched = new Set(selected({ when: patterns }, failing));
  return {
    when: patterns.length > 1 ? patterns : patterns[0],
    cases: idsOf(failing.filter((each) => !matched.has(each))),
    except: idsOf(selected({ when: patterns }, passing)),
  };
}
