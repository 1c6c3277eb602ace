import { type Case, paramTable } from '../case.ts';
import { hasLooseTrig, type KernelInfo, type Support } from '../device.ts';
import type { OpSpec } from '../op-spec.ts';
import type { Params, ParamValue } from '../params.ts';
import type { Session } from '../session.ts';

/** `supports` is a few comparisons, so only a broken one takes this long. */
const SUPPORT_LIMIT_MS = 30_000;

/** One kernel of one backend, for one op. */
export class Lane {
  readonly session: Session;
  readonly spec: OpSpec;
  readonly kernel: KernelInfo;
  /** For each convention of the op, the values that the kernel takes, the default first. */
  readonly conventions: Readonly<Record<string, readonly ParamValue[]>>;
  private readonly answers = new Map<string, Support>();

  constructor(session: Session, spec: OpSpec, kernel: KernelInfo) {
    this.session = session;
    this.spec = spec;
    this.kernel = kernel;
    const conventions = Object.entries(paramTable(spec)).flatMap(([name, param]) => {
      if (param.kind !== 'convention') return [];
      const listed = kernel.accepts[name] ?? param.values.slice(0, 1);
      return [[name, param.values.filter((value) => listed.includes(value))]];
    });
    this.conventions = Object.fromEntries(conventions);
  }

  static allOf(session: Session, spec: OpSpec): Lane[] {
    return session.info.kernels.filter(({ op }) => op === spec.name).map((kernel) => new Lane(session, spec, kernel));
  }

  get backend(): string {
    return this.session.info.name;
  }

  get looseTrig(): boolean {
    return hasLooseTrig(this.session.info);
  }

  /** The conventions of a case that names none. */
  get usualConventions(): Params {
    return Object.fromEntries(Object.entries(this.conventions).map(([name, values]) => [name, values[0]]));
  }

  /** Why the kernel must never meet these params. Conventions that they leave out do not count. */
  refusal(params: Readonly<Record<string, ParamValue | undefined>>): string | undefined {
    for (const [name, values] of Object.entries({ ...this.kernel.accepts, ...this.conventions })) {
      const value = params[name];
      if (value !== undefined && !values.includes(value)) return `accepts only ${name}=${values.join(', ')}`;
    }
    return undefined;
  }

  /** Asks the backend about the cases that it has not been asked about, all at once. */
  async ask(cases: readonly Case[]): Promise<Support[]> {
    const open = new Map<string, Params>();
    for (const { id, params } of cases.filter((testCase) => !this.answers.has(testCase.id))) {
      const reason = this.refusal(params);
      if (reason === undefined) open.set(id, params);
      else this.answers.set(id, { reason });
    }
    if (open.size > 0) {
      const answers = await this.session.use(SUPPORT_LIMIT_MS, (device) =>
        device.support(this.spec.name, this.kernel.name, [...open.values()]),
      );
      for (const [index, id] of [...open.keys()].entries()) this.answers.set(id, answers[index]);
    }
    return cases.map(({ id }) => this.answers.get(id) as Support);
  }

  async supported(cases: readonly Case[]): Promise<Case[]> {
    const answers = await this.ask(cases);
    return cases.filter((_, index) => 'precision' in answers[index]);
  }
}
