/** `--from`: the cases that a model's calls give each kernel, and the calls that no kernel covers. */
import type { Case } from '../case.ts';
import { cached } from '../helpers.ts';
import type { OpSpec } from '../op-spec.ts';
import { onFurtherInputs } from '../plan/call-inputs.ts';
import { CallRouter, type GraphRun, isTaken, type Offer, type Route } from '../plan/call-routes.ts';
import { costOfCall, cutDown, MAX_COST } from '../plan/call-sizes.ts';
import type { Level, Note } from '../report.ts';
import type { Session } from '../session.ts';
import { TestedKernel } from '../trial/kernel.ts';
import { isPicked } from './pick-kernel.ts';

/** A kernel that takes only the model's own sizes gets its call whole, up to this many times the level's limit. */
const UNCUT_ALLOWANCE = 4;

export interface CallOptions {
  /** The model's name. */
  readonly name: string;
  /** The same runs in each way that the model can be wired, as with either layout of its cache. */
  readonly wirings: readonly (readonly GraphRun[])[];
  /** The ops and the kernel that the run is narrowed to. */
  readonly specs: readonly OpSpec[];
  readonly kernel?: string;
  /** The built-in ops that users' own take the place of. */
  readonly replaced: readonly string[];
  readonly level: Level;
  /** Whether the machine's memory is allowed to hold it. */
  fits(testCase: Case): boolean;
}

/** A call that does not run as the model makes it. */
export interface Gap {
  readonly testCase: Case;
  readonly stage: string;
  readonly kernel?: string;
  readonly reason: string;
  /** A kernel would take it on a machine that had what it needs. */
  readonly absent?: boolean;
  /** The smaller cases that run in its place. */
  readonly cuts?: readonly Case[];
}

/** One backend's share. */
interface Coverage {
  /** By kernel, and then by id. */
  readonly cases: Map<string, Map<string, Case>>;
  /** By kernel and id, as results are. */
  readonly gaps: Map<string, Gap>;
  /** By kernel, why it refused the first call that it did. */
  readonly refusals: Map<string, string>;
}

function keyOf({ spec, info }: TestedKernel): string {
  return JSON.stringify([spec.name, info.name, spec.replacesBuiltIn]);
}

function addGap({ gaps }: Coverage, gap: Gap): void {
  cached(gaps, JSON.stringify([gap.kernel, gap.testCase.id]), () => gap);
}

export class CallPlan {
  private readonly options: CallOptions;
  private readonly called: ReadonlySet<string>;
  private readonly coverages = new Map<Session, Promise<Coverage>>();

  constructor(options: CallOptions) {
    this.options = options;
    const nodes = options.wirings.flat().flatMap(({ graph }) => [...graph.nodes, ...(graph.blocks ?? [])]);
    this.called = new Set(nodes.flatMap(({ spec, fallback }) => [spec.name, (fallback?.spec ?? spec).name]));
  }

  /** Whether the model has a use for this op. */
  calls({ name }: OpSpec): boolean {
    return this.called.has(name);
  }

  /** Each call that the kernel takes, on one input. */
  async shapesOf(kernel: TestedKernel): Promise<Case[]> {
    return [...((await this.coverageOf(kernel.session)).cases.get(keyOf(kernel))?.values() ?? [])];
  }

  /** The same, each on several inputs. */
  async casesOf(kernel: TestedKernel): Promise<Case[]> {
    const cases: Case[] = [];
    for (const [turn, call] of (await kernel.supported(await this.shapesOf(kernel))).entries()) {
      cases.push(...(await onFurtherInputs(kernel, call, this.options.level, turn)));
    }
    return [...new Map(cases.map((testCase) => [testCase.id, testCase])).values()];
  }

  async gapsOf(session: Session, { name }: OpSpec): Promise<Gap[]> {
    return [...(await this.coverageOf(session)).gaps.values()].filter(({ testCase }) => testCase.spec.name === name);
  }

  /** The user's kernels that get no case. If that is all of them, the backend is unchecked. */
  async idleNotes(session: Session): Promise<Note[]> {
    const { cases, refusals } = await this.coverageOf(session);
    const { name: model, specs } = this.options;
    const backend = session.info.name;
    const idle = specs
      .flatMap((spec) => TestedKernel.allOf(session, spec))
      .filter((kernel) => this.isWanted(kernel) && !kernel.standIn && !kernel.info.acceptsAll)
      .filter((kernel) => !cases.has(keyOf(kernel)));
    const notes = idle.map((kernel): Note => {
      const why = refusals.get(keyOf(kernel)) ?? 'the model makes no call for it';
      const text = `${kernel.info.name ?? 'the kernel'} got no case: ${why}`;
      return { kind: 'not covered', backend, name: kernel.spec.name, text };
    });
    if (cases.size > 0) return notes;
    const text = `no kernel got a case from ${model}. Name another model or other ops, or leave --from out`;
    return [...notes, { kind: 'unchecked', backend, text }];
  }

  private isSelected({ name }: OpSpec): boolean {
    return this.options.specs.some((spec) => spec.name === name);
  }

  private isWanted(kernel: TestedKernel): boolean {
    return this.isSelected(kernel.spec) && isPicked(kernel, this.options);
  }

  private coverageOf(session: Session): Promise<Coverage> {
    return cached(this.coverages, session, () => this.cover(session));
  }

  /** Kernels get the calls of every wiring. What is missing is told of the wiring that lacks least. */
  private async cover(session: Session): Promise<Coverage> {
    const router = new CallRouter(session, this.options.replaced);
    const coverage: Coverage = { cases: new Map(), gaps: new Map(), refusals: new Map() };
    const all = new Set<Route>();
    const needs: Route[][] = [];
    for (const runs of this.options.wirings) {
      const routes = await router.route(runs);
      for (const route of routes.all) all.add(route);
      needs.push([...routes.needed]);
    }
    for (const { offers, stage } of all) {
      for (const offer of offers.filter(({ kernel }) => this.isWanted(kernel))) await this.add(coverage, offer, stage);
    }
    const merit = (routes: Route[]): number => routes.filter(isTaken).length * all.size - routes.length;
    const [needed] = needs.sort((a, b) => merit(b) - merit(a));
    for (const route of needed) for (const gap of this.gapsIn(route, router)) addGap(coverage, gap);
    return coverage;
  }

  /** Each kernel's reason, unless one takes the call. */
  private gapsIn({ stage, call, offers }: Route, router: CallRouter): Gap[] {
    if (offers.length === 0) return [{ testCase: call, stage, reason: router.whyNone(call.spec) }];
    // Under `--kernel`, another kernel of the op is no cover.
    const wanted = offers.filter(({ kernel }) => this.isWanted(kernel));
    const rivals = offers.filter(({ kernel }) => wanted.every((each) => each.kernel.spec !== kernel.spec));
    if (isTaken({ offers: [...wanted, ...rivals] })) return [];
    // A block is offered with and without its stages: the telling reason is for the way that the kernel accepts.
    const isForeign = ({ kernel, testCase }: Offer): number => Number(!kernel.takesConventions(testCase.params));
    const ranked = wanted.toSorted((a, b) => isForeign(a) - isForeign(b));
    const firsts = ranked.filter((offer) => ranked.find(({ kernel }) => kernel === offer.kernel) === offer);
    return firsts.flatMap(({ kernel, testCase, refusal }) =>
      refusal ? { testCase, stage, kernel: kernel.info.name, reason: refusal.reason, absent: refusal.absent } : [],
    );
  }

  private async add(coverage: Coverage, { kernel, testCase, refusal }: Offer, stage: string): Promise<void> {
    if (refusal !== undefined) return void cached(coverage.refusals, keyOf(kernel), () => refusal.reason);
    const runnable = await this.affordable(kernel, testCase);
    for (const each of runnable) cached(coverage.cases, keyOf(kernel), () => new Map()).set(each.id, each);
    if (runnable.includes(testCase)) return;
    const reason = this.options.fits(testCase)
      ? 'too large for this level: --level full or --case runs it whole'
      : 'too large for the memory limit: see --max-bytes';
    coverage.refusals.set(keyOf(kernel), reason);
    addGap(coverage, { testCase, stage, kernel: kernel.info.name, reason, cuts: runnable });
  }

  /** The case itself, or what the kernel takes of its smaller stand-ins. */
  private async affordable(kernel: TestedKernel, testCase: Case): Promise<Case[]> {
    const { level, fits } = this.options;
    const isSmall = (each: Case): boolean => costOfCall(each) <= MAX_COST[level] && fits(each);
    if (isSmall(testCase)) return [testCase];
    const cuts = await kernel.supported(cutDown(testCase, isSmall));
    const isBearable = costOfCall(testCase) <= UNCUT_ALLOWANCE * MAX_COST[level] && fits(testCase);
    return cuts.length < 2 && isBearable ? [testCase] : cuts;
  }
}
