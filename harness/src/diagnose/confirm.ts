/** Quite another bug may give a known fault's outputs in one or two cases, so such a match is tried on further cases. */
import { type Case, repairedCase, sizeNames } from '../case.ts';
import { spread } from '../helpers.ts';
import { valuesOf } from '../tensor.ts';
import type { KnownFault } from './fault-context.ts';
import { type Group, MATCHES_FOR_EACH_MISS } from './group.ts';
import { fits, matchFault, type Sample } from './match.ts';
import { type Investigation, sampleOf } from './reproduce.ts';
import { timeLimit } from './shrink.ts';

const ENOUGH_MATCHES = 3;
const MAX_FAMILIES = 6;
/** Near enough for the same bug to show, and often on the other side of a fault's threshold. */
const SCALES = [7 / 8, 9 / 8];

/** The case with each size a little smaller and larger, and with other inputs. */
function casesNear({ spec, params, id }: Case): Case[] {
  const repaired = (changes: readonly object[]): Case[] =>
    changes.flatMap((change) => repairedCase(spec, { ...params, ...change }) ?? []).filter((near) => near.id !== id);
  const resized = repaired(
    sizeNames(spec).flatMap((name) => SCALES.map((scale) => ({ [name]: Math.round(scale * Number(params[name])) }))),
  );
  return [...resized, ...spread(repaired(Object.keys(spec.families).map((input) => ({ input }))), MAX_FAMILIES)];
}

/** Holds the fault to the rules that first chose it, and to one more: the kernel is wrong only where it would show. */
function agreesWith(fault: KnownFault, samples: readonly Sample[], matched: number, hasOtherBug: boolean): boolean {
  // What these faults give depends on the calls before.
  if (fault.class === 'state between calls' || fault.class === 'replay') return true;
  let [matches, misses] = [matched, 0];
  for (const sample of samples) {
    const { drawn, outputs, arithmetic } = sample;
    const isRight = fits(drawn.expectedFor(outputs, arithmetic), outputs);
    const match = matchFault(fault, sample);
    if (isRight ? match === 'differs' : match === 'silent' && !hasOtherBug) return false;
    const allFinite = Object.values(outputs).every((output) => valuesOf(output).every(Number.isFinite));
    if (match === 'reproduces') matches++;
    if (match === 'differs' && allFinite && !hasOtherBug) misses++;
  }
  return matches >= MATCHES_FOR_EACH_MISS * misses;
}

/** Whether the group's fault rests on too few failures to be named without further cases. */
export function needsConfirming({ fault, reproduced, roundings }: Group): boolean {
  return fault !== undefined && roundings === undefined && (reproduced?.size ?? 0) < ENOUGH_MATCHES;
}

/** The same group, less the faults that rest on few failures and that the cases near those speak against. */
export async function withFaultConfirmed(group: Group, { observations, rerun }: Investigation): Promise<Group> {
  const { fault, rivals = [], reproduced, members, symptom } = group;
  const matched = reproduced?.size ?? 0;
  if (fault === undefined || !needsConfirming(group)) return group;
  const inTime = timeLimit();
  const samples: Sample[] = [];
  for (const testCase of casesNear(members[0].testCase)) {
    const run = inTime() ? await rerun(testCase) : undefined;
    const sample = run && sampleOf(run);
    if (sample !== undefined) samples.push(sample);
  }
  const hasOtherBug = observations.some((each) => each.symptom === 'wrong' && !members.includes(each));
  const [first, ...others] = [fault, ...rivals].filter((each) => agreesWith(each, samples, matched, hasOtherBug));
  return first === undefined ? { symptom, members } : { ...group, fault: first, rivals: others };
}
