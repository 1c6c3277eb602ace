/** Remembers who has touched each word of a writable variable, and finds the accesses that no barrier orders. */
import { type Access, type Cause, type Clash, raceOf, sameValueOf } from './describe-race.ts';
import type { Progress } from './progress.ts';
import { quote, type Space } from './site.ts';

/**
 * A word has two records of writes and two of reads, each a clock and a mark. The second is by another invocation than
 * the first, so one of them clashes with whoever comes next. A mark is a site above an invocation.
 */
const [WRITES, READS, SECOND, WORD] = [0, 4, 2, 8];
const INVOCATION_BITS = 11;
const INVOCATION_MASK = 2 ** INVOCATION_BITS - 1;

export interface Watched {
  readonly name: string;
  readonly space: Space;
  /** The bytes of its smallest number: 2 or 4. */
  readonly grain: number;
  /** Of an array. */
  readonly stride?: number;
}

export class Shadow {
  private readonly variable: Watched;
  private readonly progress: Progress;
  private readonly records: Int32Array;
  private readonly scale: number;
  private readonly isStorage: boolean;
  private hasRaced = false;
  private isSameValueNoted = false;
  private isUnwrittenNoted = false;

  constructor(variable: Watched, bytes: number, progress: Progress) {
    this.variable = variable;
    this.progress = progress;
    this.scale = WORD / variable.grain;
    this.records = new Int32Array(bytes * this.scale);
    this.isStorage = variable.space === 'storage';
  }

  read(offset: number, site: number): void {
    const word = offset * this.scale;
    const write = this.clashIn(word + WRITES);
    if (write >= 0) this.reportRace(write, 'reads', site);
    if (!this.isStorage && this.records[word + WRITES] < this.progress.workgroupStart) this.noteUnwritten(word, site);
    this.record(word + READS, site);
  }

  write(offset: number, site: number, isSameValue: boolean): void {
    const word = offset * this.scale;
    const read = this.clashIn(word + READS);
    const write = this.clashIn(word + WRITES);
    if (read >= 0) this.reportRace(read, 'writes', site);
    else if (write >= 0 && !isSameValue) this.reportRace(write, 'writes', site);
    else if (write >= 0) this.noteSameValue(write, site);
    this.record(word + WRITES, site);
  }

  /** For an access that only other invocations' writes of this word can harm. */
  meetWrites(offset: number, site: number, cause: Cause): void {
    const write = this.clashIn(offset * this.scale + WRITES);
    if (write >= 0) this.reportRace(write, 'writes', site, cause);
  }

  /** Only the last reader is kept: it runs on until it has to wait. */
  loadAtomic(offset: number, site: number): void {
    this.mark(offset * this.scale + READS, site);
  }

  storeAtomic(offset: number, site: number, isSameValue: boolean): void {
    const word = offset * this.scale;
    const hasLoaded = this.records[word + READS] === this.progress.clock && !this.isByAnother(word + READS);
    if (hasLoaded && !isSameValue) this.meetWrites(offset, site, 'lost update');
    this.record(word + WRITES, site);
  }

  /** Whether no barrier lies between then and now. None orders two workgroups, but each has workgroup memory of its own. */
  private isUnordered(clock: number): boolean {
    const { orderedSince, workgroupStart } = this.progress;
    if (!this.isStorage) return clock >= orderedSince.workgroup;
    return clock >= orderedSince.storage || (clock > 0 && clock < workgroupStart);
  }

  private isByAnother(at: number): boolean {
    const { invocation, workgroupStart } = this.progress;
    return this.records[at] < workgroupStart || (this.records[at + 1] & INVOCATION_MASK) !== invocation;
  }

  /** The record of a pair that clashes with the running invocation, or −1. */
  private clashIn(pair: number): number {
    if (!this.isUnordered(this.records[pair])) return -1;
    if (this.isByAnother(pair)) return pair;
    return this.isUnordered(this.records[pair + SECOND]) ? pair + SECOND : -1;
  }

  private record(pair: number, site: number): void {
    this.mark(this.isUnordered(this.records[pair]) && this.isByAnother(pair) ? pair + SECOND : pair, site);
  }

  private mark(at: number, site: number): void {
    this.records[at] = this.progress.clock;
    this.records[at + 1] = (site << INVOCATION_BITS) | this.progress.invocation;
  }

  private elementAt(record: number): string {
    const { name, stride } = this.variable;
    return stride === undefined ? name : `${name}[${Math.floor(record / this.scale / stride)}]`;
  }

  private clashWith(record: number, verb: Access['verb'], site: number): Clash {
    const { sites, invocation, clock } = this.progress;
    const mark = this.records[record + 1];
    const earlier: Access = {
      verb: record % WORD < READS ? 'writes' : 'reads',
      site: sites[mark >> INVOCATION_BITS],
      invocation: mark & INVOCATION_MASK,
      clock: this.records[record],
    };
    const later = { verb, site: sites[site], invocation, clock };
    return { element: this.elementAt(record), space: this.variable.space, earlier, later };
  }

  private reportRace(record: number, verb: Access['verb'], site: number, cause?: Cause): void {
    if (this.hasRaced) return;
    this.hasRaced = true;
    const { watch, racedAfter, lastBarrier, workgroupStart } = this.progress;
    const clash = { ...this.clashWith(record, verb, site), cause };
    if (clash.earlier.clock >= workgroupStart) {
      if (racedAfter.has(lastBarrier)) return;
      racedAfter.add(lastBarrier);
    }
    watch.add(raceOf(clash, this.progress));
  }

  private noteSameValue(record: number, site: number): void {
    if (!this.isSameValueNoted)
      this.progress.watch.add(sameValueOf(this.clashWith(record, 'writes', site), this.progress));
    this.isSameValueNoted = true;
  }

  private noteUnwritten(word: number, site: number): void {
    if (this.isUnwrittenNoted) return;
    this.isUnwrittenNoted = true;
    const { watch, sites } = this.progress;
    const text = `${quote(sites[site])} reads ${this.elementAt(word)}, which was never written`;
    watch.add({ kind: 'never written', key: `never written ${this.variable.name}`, text });
  }
}
