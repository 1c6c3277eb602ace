import { bytesOfCase, type Case } from '../case.ts';
import { type DrawnCase, drawCase } from './draw.ts';

const MAX_BYTES = 64 * 2 ** 20;
/** Cases that no backend waits for are kept within this, since diagnosis or a fuzzing backend may ask again. */
const SPARE_BYTES = 8 * 2 ** 20;
/** Guard bands, and the reference's two float64 for each output element. */
const bytesHeld = (testCase: Case): number => 8192 + 3 * bytesOfCase(testCase);

/**
 * Draws each case once for all the backends that run it, and so shares its reference too.
 * A backend that gets far ahead waits for the others, which keeps memory flat however many cases there are.
 */
export class CaseStore {
  private readonly seed: number;
  private readonly draw: typeof drawCase;
  /** Oldest first. */
  private readonly held = new Map<string, DrawnCase>();
  private readonly wanted = new Map<string, number>();
  private bytes = 0;
  private running = 0;
  private waiting: (() => void)[] = [];

  constructor(seed: number, draw = drawCase) {
    this.draw = draw;
    this.seed = seed;
  }

  /** Says that a backend will `take` these cases. */
  expect(cases: readonly Case[]): void {
    for (const { id } of cases) this.wanted.set(id, (this.wanted.get(id) ?? 0) + 1);
  }

  /** Runs one backend's share of the work. */
  async asWorker(work: () => Promise<void>): Promise<void> {
    this.running++;
    try {
      await work();
    } finally {
      this.running--;
      this.wake();
    }
  }

  /** Lends out an expected case, once there is room for it or no other backend could make room. */
  async take<T>(testCase: Case, use: (drawn: DrawnCase) => Promise<T>): Promise<T> {
    while (
      !this.held.has(testCase.id) &&
      !this.makeRoom(bytesHeld(testCase)) &&
      this.waiting.length + 1 < this.running
    ) {
      await new Promise<void>((resolve) => this.waiting.push(resolve));
    }
    try {
      const drawn = this.get(testCase);
      this.wake();
      return await use(drawn);
    } finally {
      this.forget(testCase);
    }
  }

  /** Says that a backend no longer needs an expected case. */
  forget({ id }: Case): void {
    const left = (this.wanted.get(id) ?? 1) - 1;
    if (left > 0) this.wanted.set(id, left);
    else this.wanted.delete(id);
    this.wake();
  }

  /** An expected case before its turn, if there is room. */
  drawAhead(testCase: Case): DrawnCase | undefined {
    return this.held.has(testCase.id) || this.makeRoom(bytesHeld(testCase)) ? this.get(testCase) : undefined;
  }

  /** Any case, at once. */
  get(testCase: Case): DrawnCase {
    let drawn = this.held.get(testCase.id);
    if (drawn === undefined) {
      this.makeRoom(bytesHeld(testCase));
      drawn = this.draw(testCase, this.seed);
      this.held.set(testCase.id, drawn);
      this.bytes += bytesHeld(testCase);
    }
    return drawn;
  }

  private makeRoom(bytes: number): boolean {
    for (const [id, drawn] of this.held) {
      if (this.bytes + bytes <= SPARE_BYTES) break;
      if (this.wanted.has(id)) continue;
      this.held.delete(id);
      this.bytes -= bytesHeld(drawn);
    }
    return this.bytes + bytes <= MAX_BYTES || this.held.size === 0;
  }

  private wake(): void {
    for (const resolve of this.waiting.splice(0)) resolve();
  }
}
