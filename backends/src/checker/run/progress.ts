/** How far one dispatch has come: who is running, and which barriers lie behind. */
import { type Kind, POISON } from './numbers.ts';
import { quote, type Site, type Space } from './site.ts';
import type { Watch } from './watch.ts';

/** The offset of an element that is out of bounds. It stays negative when the offsets within that element are added. */
const OUTSIDE = -(2 ** 30);

export class Progress {
  readonly watch: Watch;
  readonly sites: readonly Site[];
  readonly groups: readonly number[];
  /** The `local_invocation_index` that is running. */
  invocation = 0;
  /** It goes up at each barrier, and with each workgroup. */
  clock = 0;
  workgroupStart = 0;
  /** The clock after the last barrier for each memory. */
  readonly orderedSince: Record<Space, number> = { workgroup: 0, storage: 0 };
  lastBarrier: Site | undefined;
  /** The barriers after which a race has been found. One missing barrier may cause several. */
  readonly racedAfter = new Set<Site | undefined>();
  private readonly workgroupStarts: number[] = [];
  private readonly valuesOutside = new Map<number, boolean>();
  private index = 0;
  private count = 0;

  constructor(watch: Watch, sites: readonly Site[], groups: readonly number[]) {
    this.watch = watch;
    this.sites = sites;
    this.groups = groups;
  }

  beginWorkgroup(): void {
    this.workgroupStart = ++this.clock;
    this.workgroupStarts.push(this.clock);
    this.orderedSince.workgroup = this.orderedSince.storage = this.clock;
    this.lastBarrier = undefined;
  }

  pass(barrier: Site): void {
    this.clock++;
    this.lastBarrier = barrier;
    if (barrier.orders) this.orderedSince[barrier.orders] = this.clock;
  }

  /** Workgroups run in turn, along x first. */
  idOfWorkgroup(index: number): number[] {
    const [across, down] = this.groups;
    return [index % across, Math.floor(index / across) % down, Math.floor(index / (across * down))];
  }

  /** The id of the workgroup that ran at this time. */
  workgroupAt(clock: number): string {
    const index = this.workgroupStarts.findLastIndex((start) => start <= clock);
    return `(${this.idOfWorkgroup(index).join(', ')})`;
  }

  outside(index: number, count: number): number {
    this.index = index;
    this.count = count;
    return OUTSIDE;
  }

  readOutside(site: number, kind: Kind): number {
    if (!this.valuesOutside.has(site)) this.valuesOutside.set(site, this.watch.poisons(this.report('read', site)));
    return this.valuesOutside.get(site) ? POISON[kind] : 0;
  }

  writeOutside(site: number): void {
    if (!this.valuesOutside.has(site)) this.report('write', site);
    this.valuesOutside.set(site, false);
  }

  private report(access: 'read' | 'write', id: number): string {
    const site = this.sites[id];
    const kind = `${access} out of bounds` as const;
    const key = `${kind} ${site.variable} ${site.text}`;
    const who = `invocation ${this.invocation} of workgroup ${this.workgroupAt(this.clock)}`;
    const text = `${kind}: ${who} takes index ${this.index} of ${this.count} in ${site.variable}, at ${quote(site)}`;
    const advice = 'check the index first: a GPU may drop such an access, or move it to another element of the buffer';
    this.watch.add({ kind, key, text, advice });
    return key;
  }
}
