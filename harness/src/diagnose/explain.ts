import type { Case } from '../case.ts';
import { elementCount } from '../dtype.ts';
import type { Params } from '../params.ts';
import { differingParams } from '../plan/history.ts';
import { findingOf } from '../recorder.ts';
import type { Finding, HeatMap } from '../report.ts';
import { DAMAGE_DIAGNOSES, type DamageKind } from '../trial/damage.ts';
import { failsWhen } from './fails-when.ts';
import type { KnownFault } from './fault-context.ts';
import type { Group, Observation } from './group.ts';
import { heatMapOf } from './heat-map.ts';
import { describeMisspelling } from './misspelling.ts';
import { describePattern } from './pattern.ts';
import { findReproduction, type Investigation, type Reproduction, type Rerun } from './reproduce.ts';

/** A longer axis shows no more of a pattern. */
const MAX_USEFUL_AXIS = 48;
const MAX_RIVALS_NAMED = 3;

export const RACE = 'race';

export interface Explanation {
  readonly finding: Finding;
  /** The smallest case as it last failed. */
  readonly rerun: Rerun | undefined;
  /** The group's failures need earlier cases, so each must be repeated by the finding's command. */
  readonly needsHistory: boolean;
}

function describeHistory({ testCase, history }: Reproduction): string | undefined {
  if (history === undefined) return 'a race or uninitialised memory: it did not fail when it was run again';
  if (history.length === 0) return undefined;
  if (history.length > 1)
    return `state kept between calls: it passes alone, and fails after ${history.length} other cases`;
  const differences = differingParams(testCase.params, history[0].params).join(', ');
  return `state kept between calls: it passes alone, and fails after a case that differs in ${differences}`;
}

/** The smallest case may have one element, which shows no pattern: this is a failure with a roomy output. */
async function runWithLargeOutput(
  { members, symptom }: Group,
  reproduction: Reproduction,
  { rerun }: Investigation,
): Promise<Rerun | undefined> {
  if (symptom !== 'wrong') return undefined;
  const room = ({ evidence }: Observation): number => {
    const [output] = Object.values(evidence?.outputs ?? {});
    return elementCount(output?.shape.map((size) => Math.min(size, MAX_USEFUL_AXIS)) ?? [0]);
  };
  const roomiest = members.reduce((best, member) => (room(member) > room(best) ? member : best));
  const run = reproduction.history?.length ? undefined : await rerun(roomiest.testCase);
  return run?.trial.symptom === 'wrong' ? run : reproduction.rerun;
}

function patternOf(run: Rerun | undefined, smallest: Case): string | undefined {
  const pattern = run?.trial.judgement && describePattern(run.drawn, run.trial.judgement);
  return pattern && run.drawn.id !== smallest.id ? `${pattern}, in ${run.drawn.id}` : pattern;
}

function heatMapOfRun({ drawn, trial: { judgement } }: Rerun): HeatMap | undefined {
  if (judgement === undefined) return undefined;
  const { operand, outputs, expected } = judgement;
  return { ...heatMapOf(operand, drawn.operand(operand).axes, outputs[operand], expected[operand]), case: drawn.id };
}

function describeRivals(rivals: readonly KnownFault[]): string {
  if (rivals.length === 0) return '';
  const more = rivals.length > MAX_RIVALS_NAMED ? ' and others' : '';
  const names = rivals.slice(0, MAX_RIVALS_NAMED).map(({ name }) => name);
  return `; on these cases, ${names.join(', ')}${more} would give the same outputs`;
}

function diagnose(
  group: Group,
  reproduction: Reproduction,
  largeRun: Rerun | undefined,
): Pick<Finding, 'diagnosis' | 'fault'> {
  const { symptom, fault, declaration, members, isContradicted, rivals = [] } = group;
  if (symptom in DAMAGE_DIAGNOSES) return { fault: symptom, diagnosis: DAMAGE_DIAGNOSES[symptom as DamageKind] };
  const history = describeHistory(reproduction);
  const modelsState = fault?.class === 'state between calls' || fault?.class === 'replay';
  // A remembered value gives the same outputs as a fixed one, but only after the case that it came from.
  if (reproduction.history?.length && !modelsState) return { diagnosis: history };
  if (declaration !== undefined) {
    const cause = fault?.looksLike ?? 'the error is small: either a bug, or arithmetic narrower than declared';
    return {
      fault: fault?.name,
      diagnosis: `${cause}; if the rounding is meant, declare ${declaration}, with which these cases pass`,
    };
  }
  if (fault !== undefined) {
    const doubt = isContradicted ? '; or a like mistake, since other cases where this would show pass' : '';
    return { fault: fault.name, diagnosis: fault.looksLike + (doubt || describeRivals(rivals)) };
  }
  const isFlaky = members.filter(({ unstable }) => unstable).length * 2 > members.length;
  if (isFlaky) {
    return { fault: RACE, diagnosis: 'a race or uninitialised memory: a repeat of the same case gives different bits' };
  }
  if (history !== undefined || symptom !== 'wrong') return { diagnosis: history };
  return {
    diagnosis: patternOf(largeRun, reproduction.testCase) ?? patternOf(reproduction.rerun, reproduction.testCase),
  };
}

/** Names the stage too. Where none was asked for, the output that is wrong does not say where the fault is. */
function atStage(diagnosis: string | undefined, run: Rerun | undefined): string | undefined {
  const hasStages = run?.drawn.outputs.some(({ name }) => run.drawn.spec.operands[name].optional);
  const stage = hasStages && run?.trial.symptom === 'wrong' ? run.trial.judgement.operand : undefined;
  if (stage === undefined || diagnosis?.endsWith(`in stage ${stage}`)) return diagnosis;
  return [diagnosis, `the first stage that diverges is ${stage}`].filter(Boolean).join('; ');
}

async function findCondition(
  { members, symptom }: Group,
  smallest: Case,
  { observations, rerun }: Investigation,
): Promise<string | undefined> {
  // A few hangs in a row end the op, unshrunk. Neighbouring cases share much by chance, so they show no rule.
  if (symptom === 'hung') return undefined;
  const passes = observations.filter(({ result }) => result.status === 'pass');
  const paramsOf = ({ testCase }: Observation): Params => testCase.params;
  const known = { failing: [smallest.params, ...members.map(paramsOf)], passing: passes.map(paramsOf) };
  return failsWhen(smallest, known, async (probe) => {
    const trial = symptom === 'crashed' ? undefined : (await rerun(probe))?.trial;
    if (trial?.status === 'pass') return false;
    return trial?.symptom === symptom ? true : undefined;
  });
}

/** Shrinks a group's failure, checks that it repeats, and says what it looks like. */
export async function explain(group: Group, investigation: Investigation): Promise<Explanation> {
  const [first] = group.members;
  const failures = group.members.toSorted((a, b) => a.position - b.position).map(({ result }) => result);
  const reproduction = await findReproduction(group, investigation);
  const { testCase, history, rerun } = reproduction;
  const largeRun = await runWithLargeOutput(group, reproduction, investigation);
  const { fault, diagnosis } = diagnose(group, reproduction, largeRun);
  const finding: Finding = {
    ...findingOf(failures, investigation.observations.length),
    smallest: testCase.id,
    shrunkFrom: testCase.id === first.testCase.id ? undefined : first.testCase.id,
    reason: rerun?.trial.reason ?? first.result.reason ?? '',
    failsWhen: history?.length ? undefined : await findCondition(group, testCase, investigation),
    fault,
    rivals: group.rivals?.length ? group.rivals.map(({ name }) => name) : undefined,
    diagnosis: atStage(diagnosis, rerun),
    heatMap: largeRun && heatMapOfRun(largeRun),
    repeat: investigation.repeatCommand([...(history ?? []), testCase]),
  };
  const reads = await investigation.kernel.unknownReads();
  const misspelling = reads && describeMisspelling(reads, testCase, finding.reason);
  if (misspelling) finding.diagnosis = [misspelling, finding.diagnosis ?? []].flat().join('; ');
  return { finding, rerun, needsHistory: Boolean(history?.length) };
}
