import { type Case, conventionsOf, paramTable, repairedCase, type SomeParams, sizeNames, switchedOn } from '../case.ts';
import {
  acceptedValues,
  type Device,
  FILLED_KERNEL,
  isGpu,
  type KernelInfo,
  NOT_IMPLEMENTED,
  type StandIn,
  type Support,
  type UnknownReads,
  whyNoKernel,
} from '../device.ts';
import { mapRecord } from '../helpers.ts';
import type { OpSpec } from '../op-spec.ts';
import { type ChoiceParam, type Params, type ParamValue, switchesOf } from '../params.ts';
import { type Arithmetic, FULL_PRECISION, type Precision } from '../precision.ts';
import type { Session } from '../session.ts';
import type { DrawnCase } from './draw.ts';

/** `supports` is a few comparisons, so only a broken one takes this long. */
const SUPPORT_LIMIT_MS = 30_000;

/** One kernel of one backend, for one op. */
export class TestedKernel {
  readonly session: Session;
  readonly spec: OpSpec;
  readonly info: KernelInfo;
  /** For each convention of the op, the values that the kernel is tried in, the usual one first. */
  readonly conventions: Readonly<Record<string, readonly ParamValue[]>>;
  /** Where the backend has no kernel of its own for the op. */
  readonly standIn: StandIn | undefined;
  /** The sizes of which the kernel has said that it takes a value above 1. */
  readonly sizesAboveOne = new Set<string>();
  private readonly added: Partial<Precision> | undefined;
  private readonly answers = new Map<string, Support>();

  constructor(session: Session, spec: OpSpec, info: KernelInfo, standIn?: StandIn, added?: Partial<Precision>) {
    this.added = added;
    this.standIn = standIn;
    this.session = session;
    this.spec = spec;
    this.info = info;
    this.conventions = mapRecord(conventionsOf(spec), (values, name) => {
      const accepted = acceptedValues(info, name, paramTable(spec)[name] as ChoiceParam);
      const taken = values.filter((value) => accepted.includes(value));
      const preferred = taken.filter((value) => value === spec.preferred[name]);
      return standIn?.tried[name] ?? [...new Set([...preferred, ...taken])];
    });
  }

  /** The backend's own kernels, without those of `--fill`. Without one, the spec's stand-in, if it has one. */
  static allOf(session: Session, spec: OpSpec): TestedKernel[] {
    const listed = spec.replacesBuiltIn ? (session.info.replacements ?? []) : session.info.kernels;
    const kernels = listed.filter(({ op, name }) => op === spec.name && name !== FILLED_KERNEL);
    const standIn = kernels.length === 0 ? spec.standIn?.(session.info) : undefined;
    if (standIn !== undefined) return [new TestedKernel(session, spec, standIn.info, standIn)];
    return kernels.map((info) => new TestedKernel(session, spec, info));
  }

  /** The reason to skip an op for which `allOf` gives no kernel. */
  static whyNone({ info }: Session, spec: OpSpec): string {
    if (spec.replacesBuiltIn && info.kernels.some(({ op }) => op === spec.name)) {
      return `its kernel is for the built-in ${spec.name}, which your own op replaces in this run`;
    }
    // A block may lack only ops that users' own have replaced.
    const runsWith = (more: readonly KernelInfo[]): unknown =>
      spec.standIn?.({ ...info, kernels: [...info.kernels, ...more] });
    const { replacements = [] } = info;
    const ops = [...new Set(replacements.map(({ op }) => op))];
    const needed = ops.filter(
      (op) => runsWith(replacements) && !runsWith(replacements.filter((each) => each.op !== op)),
    );
    return whyNoKernel(info, needed) ?? NOT_IMPLEMENTED;
  }

  get backend(): string {
    return this.session.info.name;
  }

  get gpu(): boolean {
    return isGpu(this.session.info);
  }

  /** The conventions of a case that names none. */
  get usualConventions(): Params {
    return mapRecord(this.conventions, ([usual]) => usual);
  }

  /** Whether it is tried in each convention that these params name. */
  takesConventions(params: SomeParams): boolean {
    return Object.entries(this.conventions).every(([name, values]) => values.includes(params[name] ?? values[0]));
  }

  /** The nearest valid case, in the usual conventions where these params leave one open. Nothing if it is not tried so. */
  caseOf(given: SomeParams): Case | undefined {
    const testCase = repairedCase(this.spec, { ...this.usualConventions, ...switchedOn(this.spec, given) });
    return testCase && this.takesConventions(testCase.params) ? testCase : undefined;
  }

  /** Whether it takes the conventions under which this param matters. */
  meets(name: string): boolean {
    return switchesOf(paramTable(this.spec)[name]).every(
      ([key, values]) => values.some((value) => this.conventions[key]?.includes(value) ?? true) && this.meets(key),
    );
  }

  /** The same kernel, as if it had added this to its `precision`. */
  declaring(added: Partial<Precision>): TestedKernel {
    return new TestedKernel(this.session, this.spec, this.info, this.standIn, added);
  }

  /** Runs `work` on a device that takes calls of this kernel. */
  use<T>(limitMs: number, work: (device: Device) => Promise<T>): Promise<T> {
    return this.session.use(limitMs, (device) => work(this.adapt(device)));
  }

  /** The session's device as one that takes calls of this kernel. */
  adapt(device: Device): Device {
    return this.standIn?.wrap(device) ?? device;
  }

  /** For a case that the kernel supports. */
  arithmetic(drawn: DrawnCase, precision: Precision): Arithmetic {
    const arithmetic = drawn.arithmetic(this.standIn ? FULL_PRECISION : precision, this.gpu);
    return this.standIn?.arithmetic(drawn.id, arithmetic) ?? arithmetic;
  }

  /** Why the kernel must never meet these params. Conventions that they leave out do not count. */
  refusal(params: Readonly<Record<string, ParamValue | undefined>>): string | undefined {
    for (const [name, values] of Object.entries({ ...this.conventions, ...this.info.accepts })) {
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
      const { standIn } = this;
      const answers = await this.session.use(SUPPORT_LIMIT_MS, (device) =>
        standIn
          ? Promise.all([...open].map(([id, params]) => standIn.support(device, id, params)))
          : device.support(this.spec.name, this.info.name, [...open.values()]),
      );
      for (const [index, [id, params]] of [...open].entries()) this.learn(id, params, answers[index]);
    }
    return cases.map(({ id }) => this.answers.get(id) as Support);
  }

  /** What it has looked for in vain since its device started. A device that is gone remembers nothing. */
  async unknownReads(): Promise<UnknownReads | undefined> {
    if (this.session.current === undefined) return undefined;
    const ask = async (device: Device): Promise<UnknownReads | undefined> =>
      device.unknownReads?.(this.spec.name, this.info.name);
    return this.session.use(SUPPORT_LIMIT_MS, ask).catch(() => undefined);
  }

  /** The precision that the backend has given for a case, if it has been asked and runs it. */
  knownPrecision({ id }: Case): Precision | undefined {
    const answer = this.answers.get(id);
    return answer !== undefined && 'precision' in answer ? answer.precision : undefined;
  }

  async supported(cases: readonly Case[]): Promise<Case[]> {
    const answers = await this.ask(cases);
    return cases.filter((_, index) => 'precision' in answers[index]);
  }

  private learn(id: string, params: Params, answer: Support): void {
    this.answers.set(id, answer);
    if ('reason' in answer) return;
    if (this.added) this.answers.set(id, { ...answer, precision: { ...answer.precision, ...this.added } });
    for (const name of sizeNames(this.spec)) if (Number(params[name]) > 1) this.sizesAboveOne.add(name);
  }
}
