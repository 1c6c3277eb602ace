import type { Case } from '../case.ts';
import { BackendStopped } from '../errors.ts';
import { NO_RESTART } from '../session.ts';
import type { DrawnCase } from '../trial/draw.ts';
import type { TestedKernel } from '../trial/kernel.ts';
import type { Symptom, TrialResult } from '../trial/trial.ts';
import { causeOf, type Group, type Observation } from './group.ts';
import { matchFault, type Sample } from './match.ts';
import { shrink } from './shrink.ts';

/** A crash costs a new process and a hang its whole limit, so those get few tries. */
const SHRINK_TRIES: Partial<Record<Symptom, number>> = { hung: 1, crashed: 16 };
const USUAL_SHRINK_TRIES = 160;

export interface Rerun {
  readonly drawn: DrawnCase;
  readonly trial: TrialResult;
}

/** What explaining a failure needs of the run that found it. */
export interface Investigation {
  readonly kernel: TestedKernel;
  readonly observations: readonly Observation[];
  /** Undefined if the kernel does not support the case, or the run was interrupted. */
  rerun(testCase: Case, kernel?: TestedKernel): Promise<Rerun | undefined>;
  /** False if the user named the cases. */
  readonly isWholeOp: boolean;
  /** The kernel ran elsewhere: `rerun` only judges the outputs that it gave there. */
  readonly isRecorded?: boolean;
  /** The cases that this run would give a kernel. */
  planOf(kernel: TestedKernel): Promise<Case[]>;
  repeatCommand(cases: readonly Case[]): string;
}

export interface Reproduction {
  readonly testCase: Case;
  /** What must run before it. Undefined if it did not fail again. */
  readonly history: readonly Case[] | undefined;
  readonly rerun?: Rerun;
}

/** Nothing if the kernel gave no outputs. */
export function sampleOf({ drawn, trial }: Rerun): Sample | undefined {
  return trial.judgement && { drawn, outputs: trial.judgement.outputs, arithmetic: trial.arithmetic };
}

/** Runs the cases in order on a new device, and says whether the last one fails. */
type Replay = (cases: readonly Case[]) => Promise<boolean>;

/**
 * For a failure that passes on its own: the earlier cases that it needs, as few as halving finds.
 * Undefined if it does not fail again even after all of them.
 */
async function neededHistory(failure: Case, earlier: readonly Case[], replay: Replay): Promise<Case[] | undefined> {
  if (earlier.length === 0) return undefined;
  const predecessor = earlier.slice(-1);
  if (await replay([...predecessor, failure])) return predecessor;
  if (earlier.length === 1 || !(await replay([...earlier, failure]))) return undefined;
  let needed = [...earlier];
  while (needed.length > 1) {
    const middle = needed.length >> 1;
    const [firstHalf, secondHalf] = [needed.slice(0, middle), needed.slice(middle)];
    if (await replay([...firstHalf, failure])) needed = firstHalf;
    else if (await replay([...secondHalf, failure])) needed = secondHalf;
    else break;
  }
  return needed;
}

async function searchReproduction(group: Group, { kernel, observations, rerun }: Investigation): Promise<Reproduction> {
  const [first] = group.members;
  const cause = causeOf(group.symptom, first.result.reason);
  const failsAlike = (run: Rerun | undefined): run is Rerun => causeOf(run?.trial.symptom, run?.trial.reason) === cause;
  const showsFault = (run: Rerun): boolean => {
    const sample = sampleOf(run);
    return group.fault === undefined || sample === undefined || matchFault(group.fault, sample) === 'reproduces';
  };
  const smallest = await shrink(
    first.testCase,
    kernel.usualConventions,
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
    await kernel.session.restart();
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

/** The smallest case that shows the group's failure in a new process, as the repeat command will. */
export async function findReproduction(group: Group, investigation: Investigation): Promise<Reproduction> {
  const [{ testCase, result }] = group.members;
  // A backend that does not start shows nothing about whether a case fails again.
  const asFirstSeen = { testCase, history: [] };
  if (investigation.isRecorded) return { ...asFirstSeen, rerun: await investigation.rerun(testCase) };
  if (result.reason?.startsWith(NO_RESTART)) return asFirstSeen;
  try {
    return await searchReproduction(group, investigation);
  } catch (error) {
    if (error instanceof BackendStopped) return asFirstSeen;
    throw error;
  }
}
