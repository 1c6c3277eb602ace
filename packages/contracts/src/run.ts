import { Unsupported } from '@opdiff/harness/program/select-kernel';
import type { Measure, Status } from '@opdiff/harness/report';
import type { ContractName, Overrides } from './budgets.ts';
import { ContractCheck, type Omission } from './check.ts';
import { deviceGreedy } from './contracts/device-greedy.ts';
import { leaks } from './contracts/leaks.ts';
import { prefillReadback } from './contracts/prefill-readback.ts';
import { prefillSteps } from './contracts/prefill-steps.ts';
import { replay } from './contracts/replay.ts';
import { state } from './contracts/state.ts';
import { steadyDecode } from './contracts/steady-decode.ts';
import { Breach, Inapplicable } from './driver.ts';
import type { Subject } from './subject.ts';

const CONTRACTS: Readonly<Record<ContractName, (check: ContractCheck) => Promise<void>>> = {
  prefill_readback: prefillReadback,
  steady_decode: steadyDecode,
  device_greedy: deviceGreedy,
  prefill_steps: prefillSteps,
  replay,
  state,
  leaks,
};

/** These also stand without their counters, which are then a skip of their own. */
const ABOUT_VALUES: readonly ContractName[] = ['device_greedy', 'replay'];

/** One contract to try, as plain data. */
export interface ContractRequest {
  readonly name: ContractName;
  readonly seed: number;
  readonly overrides?: Overrides;
}

/** What came of it, as plain data. */
export interface ContractOutcome {
  readonly status: Status;
  readonly reason?: string;
  readonly ratio?: number;
  readonly measures?: Measure[];
  readonly omissions?: readonly Omission[];
  /** Every call went to a kernel that `--fill` added. */
  readonly allFilled?: boolean;
}

function outcomeOf(name: ContractName, check: ContractCheck): ContractOutcome {
  const { breaches, missingCounters, omissions, ratio } = check;
  const found = { ratio, omissions, measures: check.measures.length > 0 ? check.measures : undefined };
  const missing = missingCounters.size > 0 && `the engine does not report ${[...missingCounters].join(', ')}`;
  if (missing && breaches.length === 0 && !ABOUT_VALUES.includes(name)) {
    return { ...found, status: 'skip', reason: `${missing}; all else held` };
  }
  if (missing) check.omit('counters', missing);
  return breaches.length > 0 ? { ...found, status: 'fail', reason: breaches.join('; ') } : { ...found, status: 'pass' };
}

async function attempt(name: ContractName, check: ContractCheck): Promise<ContractOutcome> {
  try {
    await CONTRACTS[name](check);
  } catch (error) {
    if (error instanceof Inapplicable) return { status: 'skip', reason: error.message };
    if (error instanceof Unsupported) {
      return { status: 'skip', reason: `${error.message}. --fill takes missing ops from the built-in backend` };
    }
    if (!(error instanceof Breach)) throw error;
    check.breaches.push(error.message);
  }
  return outcomeOf(name, check);
}

/** Tries one contract, and stops the subject's meter. What the engine throws is passed on, with nothing disposed of. */
export async function runContract(
  { name, seed, overrides = {} }: ContractRequest,
  subject: Subject,
): Promise<ContractOutcome> {
  const check = new ContractCheck(subject, seed, overrides);
  try {
    const outcome = await attempt(name, check);
    await check.unload();
    return outcome;
  } finally {
    subject.meter.stop();
  }
}
