import { type Accepts, type Call, type KernelInfo, NOT_IMPLEMENTED, type Support } from '@opdiff/harness/device';
import { FLOAT_TYPES } from '@opdiff/harness/dtype';
import { messageOf, saysMachineLacks, UsageError } from '@opdiff/harness/errors';
import { numbersIn, type Params } from '@opdiff/harness/params';
import { FULL_PRECISION, OPERAND_PRECISIONS, type Precision, ROUNDINGS } from '@opdiff/harness/precision';
import { type Fields, fields, oneOf, Place } from '@opdiff/harness/validate';
import { listedParams, refusalBy } from './declared-params.ts';
import type { BackendModule, Declarations, KernelEntry, KernelObject } from './module.ts';
import { ReadWatcher } from './read-watcher.ts';

export const PRECISION = fields({
  operands: oneOf(OPERAND_PRECISIONS),
  accumulate: oneOf(FLOAT_TYPES),
  rounding: oneOf(ROUNDINGS),
});

/** Fills in the defaults, and throws a `UsageError` for a key or value that means nothing. */
export function completePrecision(declared: unknown, owner: string): Precision {
  if (declared === undefined) return FULL_PRECISION;
  PRECISION(declared, new Place(owner, 'precision'));
  const given = Object.entries(declared as Fields).filter(([, value]) => value !== undefined);
  return { ...FULL_PRECISION, ...Object.fromEntries(given) };
}

export function kernelsOf<Operand, Context>(
  entry: KernelEntry<Operand, Context>,
): readonly KernelObject<Operand, Context>[] {
  if (typeof entry === 'function') return [{ run: entry }];
  return 'run' in entry ? [entry] : entry;
}

/** A module's kernels, with the backend's declarations folded into each. Every kind of device looks them up here. */
export class KernelTable<Operand, Context> {
  readonly reads = new ReadWatcher();
  private readonly module: BackendModule<Operand, Context, never>;

  constructor(module: BackendModule<Operand, Context, never>) {
    this.module = module;
  }

  infos(): KernelInfo[] {
    return Object.keys(this.module.ops).flatMap((op) =>
      this.kernels(op).map((kernel) => ({
        op,
        name: kernel.name,
        accepts: this.accepts(kernel),
        ownConventions: kernel.ownConventions ?? Object.keys(kernel.accepts ?? {}),
        params: listedParams(kernel.params),
        hints: numbersIn(`${kernel.supports} ${this.module.supports}`),
      })),
    );
  }

  support(op: string, name: string | undefined, candidates: readonly Params[]): Support[] {
    const kernel = this.kernels(op).find((candidate) => name === undefined || candidate.name === name);
    if (kernel === undefined) return candidates.map(() => ({ reason: NOT_IMPLEMENTED }));
    return candidates.map((params) => this.answer(op, kernel, params));
  }

  /** The kernel that a call names, or else the first that takes its params. */
  find({ op, kernel: name, params }: Call): KernelObject<Operand, Context> {
    const kernels = this.kernels(op);
    const found =
      name === undefined && kernels.length > 1
        ? kernels.find((kernel) => this.takes(op, kernel, params))
        : kernels.find((kernel) => name === undefined || kernel.name === name);
    if (found === undefined) throw new Error(`${this.module.name} has no kernel for this ${op}`);
    return found;
  }

  private kernels(op: string): readonly KernelObject<Operand, Context>[] {
    return Object.hasOwn(this.module.ops, op) ? kernelsOf(this.module.ops[op]) : [];
  }

  private accepts(kernel: Declarations): Accepts {
    return { ...this.module.accepts, ...kernel.accepts };
  }

  private takes(op: string, kernel: KernelObject<Operand, Context>, params: Params): boolean {
    const listed = Object.entries(this.accepts(kernel));
    const accepted = listed.every(([name, values]) => !(name in params) || values.includes(params[name]));
    return accepted && 'precision' in this.answer(op, kernel, params);
  }

  private answer(op: string, kernel: KernelObject<Operand, Context>, params: Params): Support {
    const owner = `${op} of ${this.module.name}`;
    try {
      const refusal = kernel.params && refusalBy(kernel.params, params, owner);
      if (refusal !== undefined) return refusal;
      for (const declarations of [this.module, kernel]) {
        const verdict = declarations.supports === undefined || declarations.supports(params, op);
        if (typeof verdict === 'string') return { reason: verdict || 'not supported' };
        if (verdict === false) return { reason: 'not supported' };
        if (verdict !== true)
          throw new UsageError(`supports() of ${owner} gave ${verdict}: return true, or the reason`);
      }
      const declared = kernel.precision ?? this.module.precision;
      return { precision: completePrecision(typeof declared === 'function' ? declared(params) : declared, owner) };
    } catch (error) {
      if (error instanceof UsageError) throw error;
      if (saysMachineLacks(error)) return { reason: error.message, absent: true };
      throw new UsageError(`params, supports() or precision() of ${owner} threw: ${messageOf(error)}`);
    }
  }
}
