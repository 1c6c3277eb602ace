import type { Case } from '../case.ts';
import type { Params } from '../params.ts';
import { differingParams } from '../plan/history.ts';
import type { Finding } from '../report.ts';
import { DAMAGE_DIAGNOSES, type DamageKind } from '../run/damage.ts';
import type { DrawnCase } from '../run/draw.ts';
import type { Lane } from '../run/lane.ts';
import type { Symptom, Trial } from '../run/trial.ts';
import { failsWhen } from './fails-when.ts';
import { causeOf, type Group, type Observation } from './group.ts';
import { heatMapOf } from './heat-map.ts';
import { neededHistory } from './isolate.ts';
import { matchFault } from './match.ts';
import { describePattern } from './pattern.ts';
import { shrink } from './shrink.ts';

/** A crash costs a new process and a hang its whole limit, so those get few tries. */
const SHRINK_TRIES: Partial<Record<Symptom, number>> = { hung: 1, crashed: 16 };
const USUAL_SHRINK_TRIES = 160;
/** Fewer wrong elements show no pattern. */
const TELLING_WRONG_ELEMENTS = 4;

export const RACE = 'race';

export interface Rerun {
  readonly drawn: DrawnCase;
  readonly trial: Trial;
}

/** What explaining a failure needs of the run that found it. */
export interface Investigation {
  readonly lane: Lane;
  readonly observations: readonly Observation[];
  /** Undefined if the kernel does not support the case, or the run was interrupted. */
  rerun(testCase: Case): Promise<Rerun | undefined>;
  repeatCommand(cases: readonly Case[]): string;
}

interface Witness {
  readonly testCase: Case;
  /** What must run before it. Undefined if it did not fail again. */
  readonly history: readonly Case[] | undefined;
  readonly rerun?: Rerun;
}

export interface Explanation {
  readonly finding: Finding;
  /** The smallest case as it last failed. */
  readonly rerun: Rerun | undefined;
  /** The group's failures need earlier cases, so each must be repeated by the finding's command. */
  readonly needsHistory: boolean;
}

/** The smallest case that shows the group's failure in a new process, as the repeat command will. */
async function findWitness(group: Group, { lane, observations, rerun }: Investigation): Promise<Witness> {
  const [first] = group.members;
  const cause = causeOf(group.symptom, first.result.reason);
  const failsAlike = (run: Rerun | undefined): run is Rerun => causeOf(run?.trial.symptom, run?.trial.reason) === cause;
  const showsFault = ({ drawn, trial }: Rerun): boolean => {
    if (group.fault === undefined || trial.judgement === undefined) return true;
    const sample = { drawn, outputs: trial.judgement.outputs, arithmetic: trial.arithmetic, previous: undefined };
    return matchFault(group.fault, sample) === 'reproduces';
  };
  const smallest = await shrink(
    first.testCase,
    lane.usualConventions,
    SHRINK_TRIES[group.symptom] ?? USUAL_SHRINK_TRIES,
    async (candidate) => {
      const run = await rerun(candidate);
      return failsAlike(run) && showsFault(run);
    },
  );
  // Each hang ended its process, and waiting for one more would show nothing new.
  if (group.symptom === 'hung') return { testCase: smallest, history: [] };

  let last: Rerun | undefined;
  const replay = async (cases: readonly Case[]): Promise<boolean> => {
    await lane.session.close();
    let run: Rerun | undefined;
    for (const testCase of cases) run = await rerun(testCase);
    if (failsAlike(run)) last = run;
    return failsAlike(run);
  };
  for (const testCase of new Set([smallest, first.testCase])) {
    if (await replay([testCase])) return { testCase, history: [], rerun: last };
  }
  const earlier = observations.slice(0, first.position).map(({ testCase }) => testCase);
  const history = await neededHistory(first.testCase, earlier, replay);
  return { testCase: first.testCase, history, rerun: last };
}

function describeHistory({ testCase, history }: Witness): string | undefined {
  if (history === undefined) return 'a race or uninitialised memory: it did not fail when it was run again';
  if (history.length === 0) return undefined;
  if (history.length > 1)
    return `state kept between calls: it passes alone, and fails after ${history.length} other cases`;
  const differences = differingParams(testCase.params, history[0].params).join(', ');
  return `state kept between calls: it passes alone, and fails after a case that differs in ${differences}`;
}

/** The smallest case may have one element, so a pattern is also sought in a larger one. */
async function findPattern(
  { members }: Group,
  witness: Witness,
  { rerun }: Investigation,
): Promise<string | undefined> {
  const patternOf = (run: Rerun | undefined): string | undefined =>
    run?.trial.judgement && describePattern(run.drawn, run.trial.judgement);
  const inWitness = patternOf(witness.rerun);
  if (inWitness !== undefined || (witness.rerun?.trial.judgement?.wrong ?? 0) >= TELLING_WRONG_ELEMENTS)
    return inWitness;
  const larger = members[members.length >> 1].testCase;
  const inLarger = larger.id === witness.testCase.id ? undefined : patternOf(await rerun(larger));
  return inLarger && `${inLarger}, in ${larger.id}`;
}

async function diagnose(
  group: Group,
  witness: Witness,
  investigation: Investigation,
): Promise<Pick<Finding, 'diagnosis' | 'fault'>> {
  const { symptom, fault, declaration, members } = group;
  if (symptom in DAMAGE_DIAGNOSES) return { fault: symptom, diagnosis: DAMAGE_DIAGNOSES[symptom as DamageKind] };
  if (declaration !== undefined) {
    const cause = fault?.looksLike ?? 'the arithmetic is narrower than declared';
    return {
      fault: fault?.name,
      diagnosis: `${cause}; if that is meant, declare ${declaration}, with which these cases pass`,
    };
  }
  const isFlaky = members.filter(({ unstable }) => unstable).length * 2 > members.length;
  if (fault !== undefined) return { fault: fault.name, diagnosis: fault.looksLike };
  if (isFlaky && !witness.history?.length) {
    return { fault: RACE, diagnosis: 'a race or uninitialised memory: a repeat of the same case gives different bits' };
  }
  const history = describeHistory(witness);
  if (history !== undefined || symptom !== 'wrong') return { diagnosis: history };
  return { diagnosis: await findPattern(group, witness, investigation) };
}

function findCondition(
  { members, symptom }: Group,
  smallest: Case,
  { observations, rerun }: Investigation,
): Promise<string | undefined> {
  const passes = observations.filter(({ result }) => result.status === 'pass');
  const paramsOf = ({ testCase }: Observation): Params => testCase.params;
  const known = { failing: [smallest.params, ...members.map(paramsOf)], passing: passes.map(paramsOf) };
  return failsWhen(smallest, known, async (probe) => {
    const trial = symptom in SHRINK_TRIES ? undefined : (await rerun(probe))?.trial;
    if (trial?.status === 'pass') return false;
    return trial?.symptom === symptom ? true : undefined;
  });
}

/** Shrinks a group's failure, checks that it repeats, and says what it looks like. */
export async function explain(group: Group, investigation: Investigation): Promise<Explanation> {
  const { lane, observations } = investigation;
  const [first] = group.members;
  const witness = await findWitness(group, investigation);
  const { testCase, history, rerun } = witness;
  const judgement = group.symptom === 'wrong' ? rerun?.trial.judgement : undefined;
  const finding: Finding = {
    suite: 'op',
    name: lane.spec.name,
    backend: lane.backend,
    kernel: lane.kernel.name,
    status: first.result.status === 'error' ? 'error' : 'fail',
    cases: group.members.toSorted((a, b) => a.position - b.position).map((member) => member.testCase.id),
    total: observations.length,
    smallest: testCase.id,
    shrunkFrom: testCase.id === first.testCase.id ? undefined : first.testCase.id,
    reason: rerun?.trial.reason ?? first.result.reason ?? '',
    failsWhen: history?.length ? undefined : await findCondition(group, testCase, investigation),
    ...(await diagnose(group, witness, investigation)),
    repeat: investigation.repeatCommand([...(history ?? []), testCase]),
  };
  if (rerun !== undefined && judgement !== undefined) {
    const { operand, outputs, expected } = judgement;
    finding.heatMap = heatMapOf(operand, rerun.drawn.operand(operand).axes, outputs[operand], expected[operand]);
  }
  return { finding, rerun, needsHistory: Boolean(history?.length) };
}
