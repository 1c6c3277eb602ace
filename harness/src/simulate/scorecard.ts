import { cached } from '../helpers.ts';
import type { OpSpec } from '../op-spec.ts';
import type { OpSuiteOptions } from '../run/options.ts';
import { honestVariantsOf } from './honest.ts';
import { checkNarrowFaults, NARROW_KINDS, type NarrowScore } from './narrow.ts';
import { checkHonest, type FaultScore, type HonestScore, SMALL_CASE_WORK, scoreFaults } from './score.ts';
import { rulesRejecting, USUAL_RULES } from './usual-rules.ts';

const SCORECARD_SCHEMA = 1;
/** Simulated arithmetic takes a hundred times as long as the real one. */
const MAX_HONEST_WORK = 2 ** 20;
const OUR_RULE = 'opdiff';

/** How one way of judging did, counted in kernels. */
export interface RuleScore {
  readonly rule: string;
  readonly caught: number;
  /** On each op's first input family alone: plain uniform draws. */
  readonly caughtOnUniform: number;
  readonly falseAlarms: number;
  readonly falseAlarmsOnUniform: number;
}

export interface Scorecard {
  readonly schema: typeof SCORECARD_SCHEMA;
  readonly seed: number;
  /** Honest variants ran on this many seeds, from `seed` up: nearly every case on the first, and the small ones on the rest. */
  readonly seeds: number;
  readonly faults: readonly FaultScore[];
  /** The same faults, and slips of a few percent or of one term, inside tiled kernels of 16 and 8 bits. */
  readonly narrow: readonly NarrowScore[];
  readonly honest: readonly HonestScore[];
  /** Their false alarms are among the `fullPrecisionVariants`: a fixed tolerance knows no declaration. */
  readonly rules: readonly RuleScore[];
  readonly fullPrecisionVariants: number;
}

export interface ScorecardOptions {
  readonly specs: readonly OpSpec[];
  readonly seed: number;
  readonly seeds: number;
  progress?(label: string): void;
}

/** Which kernels each rule has rejected at least once. */
class Rejections {
  private readonly kernels = new Map<string, Set<string>>();

  readonly watch: OpSuiteOptions['onTrial'] = (result, { drawn, trial }) => {
    if (trial.judgement === undefined || result.precision !== undefined) return;
    const rules = [
      ...(result.status === 'fail' ? [OUR_RULE] : []),
      ...rulesRejecting(trial.judgement).map(({ name }) => name),
    ];
    const isUniform = drawn.params.input === Object.keys(drawn.spec.families)[0];
    for (const key of isUniform ? rules.flatMap((rule) => [rule, `uniform ${rule}`]) : rules) {
      cached(this.kernels, key, () => new Set()).add(`${result.name} ${result.backend}`);
    }
  };

  count(rule: string, inputs: 'all' | 'uniform'): number {
    return this.kernels.get(inputs === 'all' ? rule : `uniform ${rule}`)?.size ?? 0;
  }
}

function addSeed(total: HonestScore, more: HonestScore): HonestScore {
  return {
    ...total,
    cases: total.cases + more.cases,
    falseAlarms: [...total.falseAlarms, ...more.falseAlarms],
    skips: total.skips + more.skips,
    worstRatio: Math.max(total.worstRatio, more.worstRatio),
  };
}

/** Runs every known fault and honest variant, and scores our verdicts and the usual rules on the same outputs. */
export async function scoreVerdicts(options: ScorecardOptions): Promise<Scorecard> {
  const { specs, seed, seeds, progress } = options;
  const [catches, alarms] = [new Rejections(), new Rejections()];
  const faults: FaultScore[] = [];
  const narrow: NarrowScore[] = [];
  const honest: HonestScore[] = [];
  let fullPrecisionVariants = 0;
  for (const spec of specs) {
    progress?.(`${spec.name}: known faults`);
    faults.push(...(await scoreFaults(spec, { seed, onTrial: catches.watch })));
    for (const kind of NARROW_KINDS) {
      progress?.(`${spec.name}: known faults in ${kind.name} kernels`);
      narrow.push(...(await checkNarrowFaults(spec, kind, seed)));
    }
    const variants = await honestVariantsOf(spec);
    fullPrecisionVariants += variants.filter(({ precision }) => !precision).length;
    let totals: HonestScore[] = [];
    for (let turn = 0; turn < seeds; turn++) {
      progress?.(`${spec.name}: honest variants, seed ${seed + turn}`);
      const scores = await checkHonest(spec, variants, {
        seed: seed + turn,
        maxWork: turn === 0 ? MAX_HONEST_WORK : SMALL_CASE_WORK,
        onTrial: alarms.watch,
      });
      totals = turn === 0 ? scores : totals.map((total, index) => addSeed(total, scores[index]));
    }
    honest.push(...totals);
  }
  const rules = [OUR_RULE, ...USUAL_RULES.map(({ name }) => name)].map((rule) => ({
    rule,
    caught: catches.count(rule, 'all'),
    caughtOnUniform: catches.count(rule, 'uniform'),
    falseAlarms: alarms.count(rule, 'all'),
    falseAlarmsOnUniform: alarms.count(rule, 'uniform'),
  }));
  return { schema: SCORECARD_SCHEMA, seed, seeds, faults, narrow, honest, rules, fullPrecisionVariants };
}

export function isClean({ faults, narrow, honest }: Scorecard): boolean {
  return (
    [...faults, ...narrow].every(({ caught, error }) => caught && !error) &&
    honest.every(({ falseAlarms }) => falseAlarms.length === 0)
  );
}
