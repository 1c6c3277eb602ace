import type { TensorVerdict } from '@opdiff/harness/program/judge';
import { Stream } from '@opdiff/harness/random';
import type { Measure } from '@opdiff/harness/report';
import type { Budget, Overrides } from './budgets.ts';
import { Breach, Driver, firstDifference, Inapplicable } from './driver.ts';
import { COUNTERS, type Counter, type Counts, type Usage } from './meter/meter.ts';
import type { Subject, SubjectModel } from './subject.ts';

/** A part of a contract that was not tried. */
export interface Omission {
  readonly part: string;
  readonly reason: string;
}

interface Spent {
  readonly count: number | undefined;
  /** The counter that it comes from, if that has another name. */
  readonly source?: Counter;
  readonly note?: string;
  sites?(): string[];
}

/** One contract on one engine: what it has loaded, and what has been found. */
export class ContractCheck {
  readonly subject: Subject;
  /** The most positions that the model is made for. */
  readonly context: number;
  readonly measures: Measure[] = [];
  readonly breaches: string[] = [];
  readonly omissions: Omission[] = [];
  readonly missingCounters = new Set<string>();
  ratio: number | undefined;
  private readonly stream: Stream;
  private readonly overrides: Overrides;
  private loaded: SubjectModel | undefined;
  private drivers: Driver[] = [];

  constructor(subject: Subject, seed: number, overrides: Overrides) {
    this.subject = subject;
    this.context = subject.reference?.model.config.context ?? Infinity;
    this.stream = new Stream(`${seed}/contracts`);
    this.overrides = overrides;
  }

  get model(): SubjectModel {
    return this.loaded as SubjectModel;
  }

  /** Loads the model, with room for so many positions in a sequence. */
  async load(capacity: number): Promise<void> {
    const { context } = this;
    if (capacity > context) throw new Inapplicable(`it takes ${capacity} positions, and the model has ${context}`);
    const model = await this.subject.load(capacity);
    if (!(Number.isInteger(model?.vocab) && model.vocab > 1 && typeof model.newSequence === 'function')) {
      throw new Breach('load() must give an object with vocab, the number of tokens, and newSequence()');
    }
    this.loaded = model;
  }

  async newSequence(): Promise<Driver> {
    const sequence = await this.model.newSequence();
    if (typeof sequence !== 'object' || sequence === null) throw new Breach('newSequence() must give an object');
    const driver = new Driver(sequence, this.model.vocab);
    this.drivers.push(driver);
    return driver;
  }

  async unload(): Promise<void> {
    const { loaded, drivers } = this;
    this.loaded = undefined;
    this.drivers = [];
    for (const driver of drivers) await driver.dispose();
    await loaded?.dispose?.();
  }

  /** Seeded tokens, each unlike the one before it. */
  tokens(purpose: string, count: number): number[] {
    const { vocab } = this.model;
    const stream = this.stream.fork(purpose);
    let token = stream.integer(count, 0, vocab - 1);
    return Array.from({ length: count }, (_, index) => {
      token = (token + stream.integer(index, 1, vocab - 1)) % vocab;
      return token;
    });
  }

  floats(purpose: string, count: number): Float32Array {
    const stream = this.stream.fork(purpose);
    return Float32Array.from({ length: count }, (_, index) => stream.uniform(index, -1, 1));
  }

  omit(part: string, reason: string): void {
    if (!this.omissions.some((omission) => omission.part === part)) this.omissions.push({ part, reason });
  }

  /** Ends the contract unless the two are the same, bit for bit. */
  expectSame(claim: string, got: Float32Array, wanted: Float32Array, name = 'logits'): void {
    const difference = firstDifference(name, got, wanted);
    if (difference !== undefined) throw new Breach(`${claim}: ${difference}`);
  }

  expectLength({ raw: { length } }: Driver, wanted: number, when: string): void {
    if (length === undefined) this.omit('length', "the engine's sequence has no length");
    else if (length !== wanted) this.breaches.push(`${when}, the sequence's length is ${length}, not ${wanted}`);
  }

  /** Takes in a comparison within a bound. */
  record(part: string, claim: string, { status, reason, ratio }: TensorVerdict): void {
    if (Number.isFinite(ratio)) this.ratio = Math.max(this.ratio ?? 0, ratio as number);
    if (status === 'fail') throw new Breach(`${claim}: ${reason}`);
    if (status === 'skip') this.omit(part, reason as string);
  }

  /** Holds what was used to these budgets, and to any that the user has added. */
  account(usage: Usage<unknown, Partial<Counts>>, budgets: Partial<Record<Counter, Budget>>): void {
    const added = COUNTERS.filter((counter) => counter in this.overrides && !(counter in budgets));
    for (const counter of [...(Object.keys(budgets) as Counter[]), ...added]) {
      const spent = { count: usage.counts[counter], source: counter, sites: () => usage.sites(counter) };
      this.charge(counter, spent, budgets[counter] ?? { most: 0 });
    }
  }

  /** The most that `charge` would let pass. */
  ceiling(counter: string, { most, allowance }: Budget): number {
    return this.overrides[counter] ?? allowance?.most ?? most;
  }

  charge(counter: string, { count, source, note, sites }: Spent, usual: Budget): void {
    if (count === undefined) {
      this.missingCounters.add(source ?? counter);
      return;
    }
    const isOverridden = counter in this.overrides;
    const budget = isOverridden || count > usual.most ? this.ceiling(counter, usual) : usual.most;
    const why = isOverridden ? 'a budget of your own' : budget === usual.most ? undefined : usual.allowance?.reason;
    const places = count > budget ? (sites?.() ?? []) : [];
    this.measures.push({
      counter,
      count,
      budget,
      sites: places.length > 0 ? places : undefined,
      selfReported: (source !== undefined && this.subject.metered === undefined) || undefined,
      note: [why, note].filter(Boolean).join('; ') || undefined,
    });
    if (count > budget) this.breaches.push(`${counter}: ${count}, over the budget of ${budget}`);
    if (count < Math.min(usual.least ?? -Infinity, budget)) {
      this.breaches.push(
        `${counter}: ${count}, but this work needs at least ${usual.least}. Does the engine use the device that load() got?`,
      );
    }
  }
}
