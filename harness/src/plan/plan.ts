import { bytesOfCase, type Case, repairedCase, workOf } from '../case.ts';
import { isOutOfRange } from '../conventions.ts';
import type { Refusal } from '../device.ts';
import { Stream } from '../random.ts';
import type { Level } from '../report.ts';
import type { TestedKernel } from '../trial/kernel.ts';
import { drawnValues, sampleCases } from './arbitrary.ts';
import { CaseFitter } from './fit.ts';
import { historyChain } from './history.ts';
import { type NamedCase, namedCases } from './named.ts';
import { pathsOf } from './paths.ts';
import { furtherTurns } from './turns.ts';

const RANDOM_CASES = { quick: 12, default: 12, full: 60 };
const MAX_RANDOM_WORK = { quick: 2 ** 16, default: 2 ** 16, full: 2 ** 20 };
/** A kernel for very few shapes may have no more cases to give. */
const MAX_BARREN_BATCHES = 4;
const BATCH = 32;
/** A kernel's declarations never lead to a larger case than this. The user can still name one. */
const MAX_BYTES_PLANNED = 2 ** 32 - 2 ** 20;
const MAX_WORK_PLANNED = 2 ** 34;

export interface PlanOptions {
  readonly seed: number;
  readonly level: Level;
  /** Default: 12, or 60 at the full level. */
  readonly randomCases?: number;
  readonly maxWork?: number;
}

/** The cases of one kernel. It depends on the kernel's declarations and the options, never on a result. */
export class CasePlan {
  /** Cases that must stay together, in this order, when the work is split. */
  readonly units: Case[][] = [];
  /** Named cases outside `supports`. Each is a skip, and its nearest supported case runs in its place. */
  readonly unsupported: (Refusal & { readonly testCase: NamedCase })[] = [];
  /** Supported cases that are left out for their size. */
  readonly tooLarge: Case[] = [];
  readonly kernel: TestedKernel;
  private readonly options: PlanOptions;
  private readonly ids = new Set<string>();
  private fitter: CaseFitter | undefined;
  private batches = 0;

  private constructor(kernel: TestedKernel, options: PlanOptions) {
    this.kernel = kernel;
    this.options = options;
  }

  static async of(kernel: TestedKernel, options: PlanOptions): Promise<CasePlan> {
    const plan = new CasePlan(kernel, options);
    await plan.build();
    return plan;
  }

  /** Up to `count` supported cases that the plan has not given before. */
  async drawMore(count: number, level = this.options.level): Promise<Case[]> {
    const { kernel, options } = this;
    const drawn: Case[] = [];
    for (let barren = 0; drawn.length < count && barren < MAX_BARREN_BATCHES; ) {
      const seed = new Stream(`${options.seed}/${kernel.spec.name}`).bits(this.batches++);
      const batch = sampleCases(kernel.spec, drawnValues(kernel), {
        seed,
        count: BATCH,
        maxWork: MAX_RANDOM_WORK[level],
      });
      const before = drawn.length;
      for (const testCase of await this.fit(batch))
        if (drawn.length < count && this.claim(testCase)) drawn.push(testCase);
      barren = drawn.length > before ? 0 : barren + 1;
    }
    return drawn;
  }

  private claim(testCase: Case): boolean {
    if (this.ids.has(testCase.id) || isOutOfRange(testCase, this.kernel.knownPrecision(testCase))) return false;
    this.ids.add(testCase.id);
    const fits = bytesOfCase(testCase) <= MAX_BYTES_PLANNED && workOf(testCase) <= MAX_WORK_PLANNED;
    if (!fits) this.tooLarge.push(testCase);
    return fits;
  }

  /** Each case, or else the nearest supported one. */
  private async fit(cases: readonly Case[], namedAt?: Level): Promise<Case[]> {
    const supported = new Set(await this.kernel.supported(cases));
    if (this.fitter === undefined || supported.size === cases.length) return [...supported];
    const fitted = await this.fitter.fit(
      cases.filter((testCase) => !supported.has(testCase)),
      namedAt,
    );
    return cases.map((testCase) => (supported.has(testCase) ? testCase : (fitted.shift() as Case)));
  }

  private async build(): Promise<void> {
    const { kernel, options } = this;
    const { level, maxWork = Infinity } = options;
    const first = namedCases(kernel, level);
    const reasons = (await kernel.ask(first)).flatMap((answer) => ('reason' in answer ? answer.reason : []));
    this.fitter = await CaseFitter.of(kernel, first, reasons);

    // The chain comes first, so that no case of it is dropped as a repeat of a named one.
    const [start] = await this.fit([repairedCase(kernel.spec, kernel.usualConventions) ?? []].flat());
    const chain = start === undefined ? [] : await historyChain(kernel, start);
    this.units.push(chain.filter((testCase) => this.claim(testCase)));

    const paths = start && level !== 'quick' && (await pathsOf(kernel, start, await kernel.supported(first)));
    const named = paths ? namedCases(kernel, level, paths) : first;
    for (const [index, answer] of (await kernel.ask(named)).entries()) {
      if ('reason' in answer && !named[index].isCombined) this.unsupported.push({ ...answer, testCase: named[index] });
    }
    const refused = new Set(this.unsupported.map(({ testCase }) => testCase));
    // A fitted case is seldom smaller, and fitting is most of what a plan costs.
    const wanted = named.filter((each) => !refused.has(each) || (each.level !== 'full' && workOf(each) <= maxWork));
    const fitted = await this.fit(wanted, level);
    const turns = await kernel.supported(furtherTurns(fitted.filter((_, index) => wanted[index].level === 'narrow')));
    const singles = [...fitted, ...turns].filter((testCase) => this.claim(testCase));
    const missing = (await this.fitter?.complete([...chain, ...singles], this.unsupported.length > 0)) ?? [];
    singles.push(...missing.filter((testCase) => this.claim(testCase)));
    // A narrow kernel has a shorter chain, and several named cases may fit to one. Random cases make up for both.
    const own = namedCases(kernel, 'quick');
    const fullNumber =
      1 +
      Object.keys(kernel.spec.params).filter((name) => kernel.meets(name)).length +
      Math.min(wanted.length, own.length);
    const shortfall = this.unsupported.length === 0 ? 0 : Math.max(fullNumber - this.ids.size, 0);
    singles.push(...(await this.drawMore((options.randomCases ?? RANDOM_CASES[level]) + shortfall)));
    for (const testCase of singles) if (workOf(testCase) <= maxWork) this.units.push([testCase]);
  }
}
