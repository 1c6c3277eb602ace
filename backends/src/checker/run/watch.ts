/** What the checking adapter has seen in some dispatches. */
import type { Hazard, WatchSettings } from '@opdiff/harness/checker';

/** The shader is valid, but uses something that the checker cannot run. */
export class NotCovered extends Error {}

export class OutOfSteps extends Error {}

interface Settings extends Partial<WatchSettings> {
  readonly subgroupSize: number;
}

export class Watch {
  readonly subgroupSize: number;
  readonly maxSteps: number;
  /** Invocations and rounds of loops: a measure of work that is the same on every machine. */
  steps = 0;
  /** Each barrier and loop of the shaders, and whether it was passed. A loop must go round twice. */
  readonly places = new Map<string, boolean>();
  private readonly poisoned: 'all' | readonly string[];
  private readonly found = new Map<string, Hazard>();

  constructor({ subgroupSize, maxSteps = Infinity, poisoned = [] }: Settings) {
    this.subgroupSize = subgroupSize;
    this.maxSteps = maxSteps;
    this.poisoned = poisoned;
  }

  /** A race often shows first as a read of what was never written, so it replaces the notes. */
  get hazards(): Hazard[] {
    const all = [...this.found.values()];
    const isNote = ({ kind }: Hazard): boolean => kind === 'same value' || kind === 'never written';
    return all.some(({ kind }) => kind === 'race') ? all.filter((hazard) => !isNote(hazard)) : all;
  }

  add(hazard: Hazard): void {
    if (!this.found.has(hazard.key)) this.found.set(hazard.key, hazard);
  }

  poisons(key: string): boolean {
    return this.poisoned === 'all' || this.poisoned.includes(key);
  }

  stop(): never {
    throw new OutOfSteps(`the shader takes more than ${this.maxSteps} steps`);
  }
}
