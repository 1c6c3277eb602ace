/** Advice that hides a bug is worse than none, so a declaration is tried on the whole op before it is given. */
import type { Case } from '../case.ts';
import { isOutOfRange } from '../conventions.ts';
import { describePrecision, FULL_PRECISION, type Precision, precisionFlag, precisionJson } from '../precision.ts';
import { symptomsOf } from '../trial/symptoms.ts';
import { counted } from '../words.ts';
import type { Candidate, Declaration } from './declarations.ts';
import type { Observation } from './group.ts';
import type { Investigation, Rerun } from './reproduce.ts';
import { describeRounding } from './rounding.ts';

/** What would come of the op under a declaration. */
interface Outcome {
  /** The first case that would fail. */
  readonly failure?: { readonly testCase: Case; readonly reason: string; readonly isOverflow?: boolean };
  /** The failures that would go away only because they prove nothing, or not in every element. */
  readonly unjudged: readonly Case[];
}

/** Whether the declaration gives up on an element that was judged before. */
function leavesUnjudged({ drawn, trial: { judgement } }: Rerun, { kernel }: Investigation): boolean {
  const unbounded = Object.entries(judgement?.expected ?? {}).filter(([, { radius }]) => radius?.includes(Infinity));
  if (judgement === undefined || unbounded.length === 0) return false;
  const arithmetic = kernel.arithmetic(drawn, kernel.knownPrecision(drawn) ?? FULL_PRECISION);
  const before = drawn.expectedFor(judgement.outputs, arithmetic);
  return unbounded.some(([name, { radius }]) =>
    radius?.some((each, i) => each === Infinity && before[name].radius?.[i] !== Infinity),
  );
}

/**
 * Runs the cases that have failed, and then those that only a narrower kernel is given. A case that passed has errors
 * far inside the wider radius.
 */
async function tryDeclaring(
  declaration: Declaration,
  suspects: readonly Case[],
  investigation: Investigation,
): Promise<Outcome> {
  const { observations, rerun, planOf, isRecorded } = investigation;
  const kernel = investigation.kernel.declaring(declaration);
  const isGross = ({ result }: Observation): number => Number(result.symptoms?.join() !== 'wrong');
  const failed = observations
    .filter(({ symptom }) => symptom !== undefined)
    .sort((a, b) => isGross(b) - isGross(a) || a.cost - b.cost)
    .map(({ testCase }) => testCase);

  const unjudged = new Set<Case>();
  const firstFailure = async (cases: readonly Case[]): Promise<Outcome['failure']> => {
    for (const testCase of await kernel.supported(cases)) {
      if (isOutOfRange(testCase, kernel.knownPrecision(testCase))) continue;
      const run = await rerun(testCase, kernel);
      if (run === undefined) return { testCase, reason: 'it did not run' };
      if (run.trial.symptom !== undefined) {
        const isOverflow = symptomsOf(run.trial).symptoms?.some(
          (symptom) => symptom === 'nan' || symptom === 'infinity',
        );
        return { testCase, reason: run.trial.reason.split('\n')[0], isOverflow };
      }
      if (failed.includes(testCase) && (run.trial.status === 'skip' || leavesUnjudged(run, investigation)))
        unjudged.add(testCase);
    }
    return undefined;
  };
  const seen = new Set(observations.map(({ testCase }) => testCase.id));
  const failure =
    (await firstFailure([...suspects, ...failed])) ??
    (isRecorded ? undefined : await firstFailure((await planOf(kernel)).filter(({ id }) => !seen.has(id))));
  return { failure, unjudged: [...unjudged] };
}

export interface Advice {
  /** What the rounding looks like, unless a bug could give errors of its size as well. */
  readonly cause: string | undefined;
  readonly advice: string;
  /** A case that gives a NaN or an infinity all the same. */
  readonly overflowing?: Case;
  /** No case would fail. */
  readonly coversAll: boolean;
}

/** `candidates` are the likely ones, the tightest first. */
export async function adviseOn(
  candidates: readonly Candidate[],
  declared: Precision | undefined,
  investigation: Investigation,
): Promise<Advice> {
  const declarations = candidates.map(({ declaration }) => declaration);
  const cause = describeRounding(declarations[0]);
  const { isSeen } = candidates[0];
  if (!investigation.isWholeOp) {
    return {
      cause: isSeen ? cause : undefined,
      advice: 'run the whole op to learn whether a `precision` would cover that',
      coversAll: false,
    };
  }
  const written = (declaration: Declaration): string => {
    const precision = { ...declared, ...declaration };
    if (investigation.isRecorded) return `--precision ${precisionFlag(precision)}`;
    const isClient = investigation.kernel.session.info.client !== undefined;
    return isClient ? `precision ${precisionJson(precision)}` : `precision: ${describePrecision(precision)}`;
  };
  const scope = investigation.isRecorded ? 'every exported case of the op' : 'the whole op';
  const failures: NonNullable<Outcome['failure']>[] = [];
  for (const declaration of declarations) {
    const { failure, unjudged } = await tryDeclaring(
      declaration,
      failures.map(({ testCase }) => testCase),
      investigation,
    );
    if (failure !== undefined) {
      failures.push(failure);
      continue;
    }
    const advice =
      unjudged.length === 0
        ? `if that is meant, declare ${written(declaration)}, with which ${scope} passes`
        : `under ${written(declaration)} nothing fails, but a bug could hide in ${counted(unjudged.length, 'case')} that would no longer be judged in full, such as ${unjudged[0].id}`;
    return { cause: describeRounding(declaration), advice, coversAll: true };
  }
  const [{ testCase, reason, isOverflow }] = failures;
  const isBelieved = isSeen || (isOverflow && Object.values(declarations[0]).includes('f16'));
  return {
    cause: isBelieved ? cause : undefined,
    advice: `even under ${written(declarations[0])}, ${testCase.id} fails: ${reason}`,
    overflowing: isOverflow ? testCase : undefined,
    coversAll: false,
  };
}
