import type { Case } from '../case.ts';
import { elementCount } from '../dtype.ts';
import type { Params } from '../params.ts';
import { differingParams } from '../plan/history.ts';
import { findingOf } from '../recorder.ts';
import type { Finding } from '../report.ts';
import { DAMAGE_DIAGNOSES, type DamageKind } from '../trial/damage.ts';
import { counted } from '../words.ts';
import { adviseOn } from './advice.ts';
import { describeLostTermsBesideRounding } from './beside-rounding.ts';
import { needsConfirming, withFaultConfirmed } from './confirm.ts';
import { failsWhen } from './fails-when.ts';
import type { KnownFault } from './fault-context.ts';
import type { Group, Observation } from './group.ts';
import { heatMapOf } from './heat-map.ts';
import { describeLostTerms } from './lost-terms.ts';
import { describeMisspelling } from './misspelling.ts';
import { describePattern } from './pattern.ts';
import { findReproduction, type Investigation, type Reproduction, type Rerun } from './reproduce.ts';
import { timeLimit } from './shrink.ts';

/** A longer axis shows no more of a pattern. */
const MAX_USEFUL_AXIS = 48;
/** The worst case gives the heat map if its output shows a pattern, and it is cheap to run again. */
const MIN_ROOM_MAPPED = 16;
const MAX_WORK_MAPPED = 2 ** 20;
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

function roomIn({ evidence }: Observation): number {
  const [output] = Object.values(evidence?.outputs ?? {});
  return elementCount(output?.shape.map((size) => Math.min(size, MAX_USEFUL_AXIS)) ?? [0]);
}

/** The smallest case may have one element, which shows no pattern: this is a failure with a roomy output. */
async function runWithLargeOutput(
  { members, symptom }: Group,
  worst: Observation | undefined,
  reproduction: Reproduction,
  { rerun }: Investigation,
): Promise<Rerun | undefined> {
  if (symptom !== 'wrong') return undefined;
  const cheap = members.filter(({ cost }, index) => index === 0 || cost <= MAX_WORK_MAPPED);
  // Where outputs start as NaN, one that is never written cannot be told from a computed NaN.
  const finite = cheap.filter(({ testCase }) => testCase.params.poison !== 'nan');
  const among = finite.length > 0 ? finite : cheap;
  const roomiest = among.reduce((best, member) => (roomIn(member) > roomIn(best) ? member : best));
  const shown = worst && among.includes(worst) && roomIn(worst) >= MIN_ROOM_MAPPED ? worst : roomiest;
  const run = reproduction.history?.length ? undefined : await rerun(shown.testCase);
  return run?.trial.symptom === 'wrong' ? run : reproduction.rerun;
}

function patternOf(run: Rerun | undefined, smallest: Case): string | undefined {
  const pattern = run?.trial.judgement && describePattern(run.drawn, run.trial.judgement);
  return pattern && run.drawn.id !== smallest.id ? `${pattern}, in ${run.drawn.id}` : pattern;
}

function describeRivals(rivals: readonly KnownFault[]): string {
  if (rivals.length === 0) return '';
  const more = rivals.length > MAX_RIVALS_NAMED ? ' and others' : '';
  const names = rivals.slice(0, MAX_RIVALS_NAMED).map(({ name }) => name);
  return `; on these cases, ${names.join(', ')}${more} would give the same outputs`;
}

async function diagnose(
  group: Group,
  reproduction: Reproduction,
  largeRun: Rerun | undefined,
  investigation: Investigation,
): Promise<Pick<Finding, 'diagnosis' | 'fault'>> {
  const { symptom, fault, factor, roundings, members, rivals = [] } = group;
  if (symptom in DAMAGE_DIAGNOSES) return { fault: symptom, diagnosis: DAMAGE_DIAGNOSES[symptom as DamageKind] };
  const history = describeHistory(reproduction);
  const modelsState = fault?.class === 'state between calls' || fault?.class === 'replay';
  // A remembered value gives the same outputs as a fixed one, but only after the case that it came from.
  if (reproduction.history?.length && !modelsState) return { diagnosis: history };
  const rounding = roundings && (await adviseOn(roundings, members[0].result.precision, investigation));
  if (investigation.isRecorded && needsConfirming(group)) {
    const matched = counted(group.reproduced?.size ?? 0, 'case');
    return { diagnosis: `unconfirmed, as it rests on ${matched}: ${fault?.looksLike}${describeRivals(rivals)}` };
  }
  if (fault !== undefined) {
    const overflow = rounding?.overflowing && `no precision excuses the overflow in ${rounding.overflowing.id}`;
    const advice = rounding?.coversAll ? rounding.advice : overflow;
    return { fault: fault.name, diagnosis: fault.looksLike + (advice ? `; ${advice}` : describeRivals(rivals)) };
  }
  const asRounding = rounding?.cause && `${rounding.cause}; ${rounding.advice}`;
  if (rounding?.coversAll) return { diagnosis: asRounding };
  const isFlaky = members.filter(({ unstable }) => unstable).length * 2 > members.length;
  if (isFlaky) {
    return { fault: RACE, diagnosis: 'a race or uninitialised memory: a repeat of the same case gives different bits' };
  }
  if (history !== undefined || symptom !== 'wrong') return { diagnosis: history };
  const pattern = patternOf(largeRun, reproduction.testCase) ?? patternOf(reproduction.rerun, reproduction.testCase);
  const cause =
    (await describeLostTerms(members, investigation)) ??
    factor ??
    (await describeLostTermsBesideRounding(members, investigation));
  return { diagnosis: cause ?? asRounding ?? pattern };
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
  const inTime = timeLimit();
  return failsWhen(smallest, known, async (probe) => {
    const trial = symptom === 'crashed' || !inTime() ? undefined : (await rerun(probe))?.trial;
    if (trial?.status === 'pass') return false;
    return trial?.symptom === symptom ? true : undefined;
  });
}

/** Shrinks a group's failure, checks that it repeats, and says what it looks like. */
export async function explain(matched: Group, investigation: Investigation): Promise<Explanation> {
  const group = await withFaultConfirmed(matched, investigation);
  const [first] = group.members;
  const failures = group.members.toSorted((a, b) => a.position - b.position).map(({ result }) => result);
  const reproduction = await findReproduction(group, investigation);
  const { testCase, history, rerun } = reproduction;
  const plain = findingOf(failures, investigation.observations.length);
  const worst = group.members.find((member) => member.testCase.id === plain.worst?.case);
  const largeRun = await runWithLargeOutput(group, worst, reproduction, investigation);
  const { fault, diagnosis } = await diagnose(group, reproduction, largeRun, investigation);
  const finding: Finding = {
    ...plain,
    smallest: testCase.id,
    shrunkFrom: testCase.id === first.testCase.id ? undefined : first.testCase.id,
    reason: rerun?.trial.reason ?? first.result.reason ?? '',
    worst: plain.worst && { ...plain.worst, elements: worst?.excerpt },
    failsWhen: history?.length ? undefined : await findCondition(group, testCase, investigation),
    fault,
    rivals: group.rivals?.length ? group.rivals.map(({ name }) => name) : undefined,
    diagnosis: atStage(diagnosis, rerun),
    heatMap: largeRun?.trial.judgement && {
      ...heatMapOf(largeRun.drawn, largeRun.trial.judgement),
      case: largeRun.drawn.id,
    },
    repeat: investigation.repeatCommand([...(history ?? []), testCase]),
  };
  const reads = await investigation.kernel.unknownReads();
  const misspelling = reads && describeMisspelling(reads, testCase, finding.reason);
  // The kernel may have a default for the name, so what the outputs show comes first.
  if (misspelling) finding.diagnosis = [finding.diagnosis ?? [], misspelling].flat().join('; ');
  return { finding, rerun, needsHistory: Boolean(history?.length) };
}
