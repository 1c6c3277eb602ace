import type { FaultClass } from '../fault.ts';
import type { OpSpec } from '../op-spec.ts';
import { type CheckOptions, checkOps } from '../run/op-suite.ts';
import { simulatedBackend } from './device.ts';
import { type Mutant, mutantsOf, type SomeVariant, simulationOf } from './mutant.ts';

export interface FaultScore {
  readonly op: string;
  readonly fault: string;
  readonly class: FaultClass;
  readonly specific: boolean;
  /** A case gave a wrong result. A simulation that throws is not caught, but broken. */
  readonly caught: boolean;
  /** The fault named by the finding with the most cases. */
  readonly namedAs: string | undefined;
  /** More than one means that a user would be told of one bug as several. */
  readonly findings: number;
  readonly error: string | undefined;
}

export interface HonestScore {
  readonly op: string;
  readonly variant: string;
  readonly cases: number;
  readonly falseAlarms: readonly { readonly seed: number; readonly case: string; readonly reason?: string }[];
  /** Cases whose radius, at the declared precision, is no evidence. */
  readonly skips: number;
  readonly worstRatio: number;
}

/** The few cases above this exist to cross a count limit, and cost more than all the rest. */
export const SMALL_CASE_WORK = 2 ** 14;

type ScoreOptions = Pick<CheckOptions, 'seed' | 'onTrial' | 'maxWork' | 'cases'>;

/** Puts faulty kernels through the ordinary run at the default level. */
export async function checkFaults(
  spec: OpSpec,
  options: ScoreOptions = {},
  mutants: readonly Mutant[] = mutantsOf(spec),
): Promise<FaultScore[]> {
  const backends = mutants.map((mutant) => simulatedBackend(spec, mutant));
  const { results, findings } = await checkOps({ ...options, specs: [spec], backends });
  return mutants.map(({ name, class: faultClass, specific }) => {
    const own = results.filter(({ backend }) => backend === name);
    const found = findings.filter(({ backend }) => backend === name).sort((a, b) => b.cases.length - a.cases.length);
    const broken = own.find(({ status }) => status === 'error');
    return {
      op: spec.name,
      fault: name,
      class: faultClass,
      specific,
      caught: own.some(({ status }) => status === 'fail'),
      namedAs: found[0]?.fault,
      findings: found.length,
      error: broken && `${broken.case}: ${broken.reason}`,
    };
  });
}

/** The small cases catch and name most faults, at a fraction of the cost. The other faults get every case. */
export async function scoreFaults(
  spec: OpSpec,
  options: ScoreOptions = {},
  mutants = mutantsOf(spec),
): Promise<FaultScore[]> {
  const first = await checkFaults(spec, { ...options, maxWork: SMALL_CASE_WORK }, mutants);
  const open = mutants.filter(({ name }, index) => first[index].namedAs !== name);
  const second = open.length > 0 ? await checkFaults(spec, options, open) : [];
  return first.map((score) => second.find(({ fault }) => fault === score.fault) ?? score);
}

/** Puts honest kernels through the ordinary run at the default level, for one seed. */
export async function checkHonest(
  spec: OpSpec,
  variants: readonly object[],
  options: ScoreOptions = {},
): Promise<HonestScore[]> {
  const simulations = (variants as readonly SomeVariant[]).map(simulationOf);
  const backends = simulations.map((simulation) => simulatedBackend(spec, simulation));
  const { results } = await checkOps({ ...options, specs: [spec], backends });
  return simulations.map(({ name }) => {
    const own = results.filter(({ backend }) => backend === name);
    return {
      op: spec.name,
      variant: name,
      cases: own.length,
      falseAlarms: own
        .filter(({ status }) => status === 'fail' || status === 'error')
        .map((result) => ({ seed: options.seed ?? 0, case: result.case, reason: result.reason })),
      skips: own.filter(({ status }) => status === 'skip').length,
      worstRatio: own.reduce((worst, { ratio = 0 }) => Math.max(worst, ratio), 0),
    };
  });
}
