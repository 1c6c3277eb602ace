import { elementName, formatValue } from '../compare.ts';
import { valuesOf } from '../tensor.ts';
import type { DrawnCase } from '../trial/draw.ts';
import type { Judgement } from '../trial/judge.ts';
import type { CaseRun, KernelRun } from './kernel-run.ts';

interface Difference {
  readonly size: number;
  readonly operand: string;
  readonly index: number;
}

/** The largest difference between two backends' outputs; undefined if they hold the same values. */
function largestDifference(ours: Judgement, theirs: Judgement): Difference | undefined {
  let largest: Difference | undefined;
  // Two kernels of a block may supply different stages.
  for (const operand of Object.keys(ours.outputs).filter((name) => name in theirs.outputs)) {
    const [a, b] = [valuesOf(ours.outputs[operand]), valuesOf(theirs.outputs[operand])];
    for (let index = 0; index < a.length; index++) {
      if (a[index] === b[index] || Object.is(a[index], b[index])) continue;
      const size = Number.isNaN(a[index] - b[index]) ? Infinity : Math.abs(a[index] - b[index]);
      if (largest === undefined || size > largest.size) largest = { size, operand, index };
    }
  }
  return largest;
}

/** Runs a kernel's cases on a second backend too, and says where the two differ and who is right. */
export class Comparison {
  private readonly ours: KernelRun;
  private readonly peer: KernelRun;
  /** The peer runs each case once for its own results, however many kernels are compared with it. */
  private readonly peerRuns: Map<string, CaseRun>;
  private readonly sides = new Map<string, number>();
  private compared = 0;
  private identical = 0;
  private largestHonest = 0;

  constructor(ours: KernelRun, peer: KernelRun, peerRuns: Map<string, CaseRun>) {
    this.ours = ours;
    this.peer = peer;
    this.peerRuns = peerRuns;
  }

  async compare(drawn: DrawnCase, { result, trial }: CaseRun, peerOrder: number[]): Promise<void> {
    if (trial === undefined) return;
    const peerRun = this.peerRuns.get(drawn.id) ?? (await this.peer.run(drawn, peerOrder));
    this.peerRuns.set(drawn.id, peerRun);
    const [ours, theirs] = [trial.judgement, peerRun.trial?.judgement];
    if (ours === undefined || theirs === undefined) return;
    this.compared++;
    const difference = largestDifference(ours, theirs);
    if (difference === undefined) this.identical++;
    if (ours.wrong === 0 && theirs.wrong === 0) {
      this.largestHonest = Math.max(this.largestHonest, difference?.size ?? 0);
      return;
    }
    const [name, peerName] = [this.ours.kernel.backend, this.peer.kernel.backend];
    const side = ours.wrong === 0 ? name : theirs.wrong === 0 ? peerName : 'neither';
    this.sides.set(side, (this.sides.get(side) ?? 0) + 1);
    const valueIn = ({ outputs }: Judgement, { operand, index }: Difference): string =>
      formatValue(valuesOf(outputs[operand])[index]);
    const detail =
      difference === undefined
        ? `${name} and ${peerName} agree`
        : `at ${elementName(difference.operand, difference.index, ours.outputs[difference.operand].shape)} ` +
          `${name} has ${valueIn(ours, difference)} and ${peerName} has ${valueIn(theirs, difference)}`;
    for (const failed of [result, peerRun.result].filter(({ status }) => status === 'fail')) {
      failed.reason = `${failed.reason}; ${detail}: the reference sides with ${side}`;
    }
  }

  conclude(): void {
    const disputes = [...this.sides].map(([side, count]) => `the reference sides with ${side} in ${count}`);
    const honest = `where both are right they differ by at most ${formatValue(this.largestHonest, 2)}`;
    const counts = `${this.compared} cases compared, ${this.identical} identical`;
    this.ours.note(
      this.compared === 0 ? 'not covered' : 'info',
      `against ${this.peer.kernel.backend}: ${[counts, ...disputes, honest].join('; ')}`,
    );
  }
}
