import type { StageExplanation } from '@opdiff/harness/diagnose/explain-stage';
import type { TensorVerdict } from '@opdiff/harness/program/judge';
import { isFailure } from '@opdiff/harness/recorder';
import type { Status } from '@opdiff/harness/report';
import type { ModelPass } from './plan.ts';

/** What is known of one stage, over all passes. */
export interface StageEntry extends Omit<TensorVerdict, 'status'>, Partial<StageExplanation> {
  readonly status: Status;
}

const GRAVITY: Readonly<Record<Status, number>> = { skip: 0, pass: 1, fail: 2, error: 3 };

function larger(a: number | undefined, b: number | undefined): number | undefined {
  return a === undefined || b === undefined ? (a ?? b) : Math.max(a, b);
}

/** One entry for each stage, in the order first met: its first failure, or else its worst figures. */
export class StageResults {
  readonly entries = new Map<string, StageEntry>();

  get firstFailure(): string | undefined {
    for (const [name, entry] of this.entries) if (isFailure(entry)) return name;
    return undefined;
  }

  add(name: string, entry: StageEntry, pass?: ModelPass): void {
    const known = this.entries.get(name);
    const when =
      pass && pass.index > 0 && isFailure(entry) ? `, in step ${pass.index} (position ${pass.position})` : '';
    if (known === undefined || GRAVITY[entry.status] > GRAVITY[known.status]) {
      this.entries.set(name, when ? { ...entry, reason: entry.reason + when } : entry);
    } else if (known.status === 'pass' && entry.status === 'pass') {
      const worst = (figure: 'ratio' | 'error' | 'width'): number | undefined => larger(known[figure], entry[figure]);
      this.entries.set(name, { status: 'pass', ratio: worst('ratio'), error: worst('error'), width: worst('width') });
    }
  }

  /** Gives the stages that have no entry a skip. */
  skipRest(names: readonly string[], reason: string): void {
    for (const name of names) if (!this.entries.has(name)) this.add(name, { status: 'skip', reason });
  }
}
