import { type Call, FILLED_KERNEL, type KernelInfo, NOT_IMPLEMENTED, type Support } from '@opdiff/harness/device';
import { FLOAT_TYPES } from '@opdiff/harness/dtype';
import { messageOf, saysMachineLacks, UsageError } from '@opdiff/harness/errors';
import { mapRecord } from '@opdiff/harness/helpers';
import { numbersIn, type Params } from '@opdiff/harness/params';
import {
  FULL_PRECISION,
  OPERAND_PRECISIONS,
  OPERAND_ROLES,
  type Precision,
  ROUNDINGS,
  SUM_ROLES,
} from '@opdiff/harness/precision';
import { FieldPlace, type Fields, fields, mustBe, oneOf, type Rule } from '@opdiff/harness/validate';
import { listedParams, refusalBy } from './declared-params.ts';
import type { BackendModule, Declarations, KernelObject } from './module.ts';
import { ReadWatcher } from './read-watcher.ts';

export const PRECISION = fields({
  operands: oneOf(OPERAND_PRECISIONS),
  accumulate: oneOf(FLOAT_TYPES),
  rounding: oneOf(ROUNDINGS),
  ...mapRecord<readonly string[], Rule>({ ...OPERAND_ROLES, ...SUM_ROLES }, (formats) => oneOf(formats)),
  q8_block: mustBe("a whole number or 'row'", (size) => size === 'row' || (Number.isInteger(size) && Number(size) > 0)),
  angle: oneOf(['multiplied', 'stepped']),
});

/** Fills in the defaults, and throws a `UsageError` for a key or value that means nothing. */
export function completePrecision(declared: unknown, owner: string): Precision {
  if (declared === undefined) return FULL_PRECISION;
  PRECISION(declared, new FieldPlace(owner, 'precision'));
  const given = Object.entries(declared as Fields).filter(([, value]) => value !== undefined);
  return { ...FULL_PRECISION, ...Object.fromEntries(given) };
}

/** A kernel, and the module whose declarations it goes by. */
interface Row<Operand, Context> {
  readonly info: KernelInfo;
  readonly kernel: KernelObject<Operand, Context>;
  readonly module: Declarations & { readonly name: string };
}

function rowsOf<Operand, Context>(
  module: BackendModule<Operand, Context, never>,
  name?: string,
): Row<Operand, Context>[] {
  return Object.entries(module.ops).flatMap(([op, entry]) => {
    const kernels: KernelObject<Operand, Context>[] = typeof entry === 'function' ? [{ run: entry }] : [entry].flat();
    return kernels.map((kernel) => {
      const info = {
        op,
        name: name ?? kernel.name,
        accepts: { ...module.accepts, ...kernel.accepts },
        acceptsAll: module.acceptsAll,
        ownConventions: Object.keys(kernel.accepts ?? {}),
        params: listedParams(kernel.params),
        packs: kernel.pack && true,
        hints: numbersIn(`${kernel.supports} ${module.supports}`),
      };
      return { info, kernel, module };
    });
  });
}

function answerOf<Operand, Context>({ info: { op }, kernel, module }: Row<Operand, Context>, params: Params): Support {
  const owner = `${op} of ${module.name}`;
  try {
    const refusal = kernel.params && refusalBy(kernel.params, params, owner);
    if (refusal !== undefined) return refusal;
    for (const declarations of [module, kernel]) {
      const verdict = declarations.supports === undefined || declarations.supports(params, op);
      if (verdict === false || typeof verdict === 'string') return { reason: verdict || 'not supported' };
      if (verdict !== true) throw new UsageError(`supports() of ${owner} gave ${verdict}: return true, or the reason`);
    }
    const declared = kernel.precision ?? module.precision;
    return { precision: completePrecision(typeof declared === 'function' ? declared(params) : declared, owner) };
  } catch (error) {
    if (error instanceof UsageError) throw error;
    if (saysMachineLacks(error)) return { reason: error.message, absent: true };
    throw new UsageError(`params, supports() or precision() of ${owner} threw: ${messageOf(error)}`);
  }
}

function takes<Operand, Context>(row: Row<Operand, Context>, params: Params): boolean {
  const listed = Object.entries(row.info.accepts);
  const accepted = listed.every(([name, values]) => !(name in params) || values.includes(params[name]));
  return accepted && 'precision' in answerOf(row, params);
}

/** Puts the built-in kernels, named `FILLED_KERNEL`, behind a module's own, to take the calls that those do not. */
export function fillModule<Operand, Context, Setup>(
  own: BackendModule<Operand, Context, Setup>,
  builtIn: BackendModule<Operand, Context, Setup>,
): BackendModule<Operand, Context, Setup> {
  const { name, kind, features, ops, setup, teardown } = own;
  return {
    name,
    kind,
    features,
    ops,
    setup: setup?.bind(own),
    teardown: teardown?.bind(own),
    filled: { own, builtIn },
  };
}

/** A module's kernels. Every kind of device looks them up here. */
export class KernelTable<Operand, Context> {
  readonly reads = new ReadWatcher();
  private readonly rows: readonly Row<Operand, Context>[];

  constructor(module: BackendModule<Operand, Context, never>) {
    const { filled } = module;
    this.rows = filled ? [...rowsOf(filled.own), ...rowsOf(filled.builtIn, FILLED_KERNEL)] : rowsOf(module);
  }

  infos(): KernelInfo[] {
    return this.rows.map(({ info }) => info);
  }

  support(op: string, name: string | undefined, candidates: readonly Params[]): Support[] {
    const [row] = this.named(op, name);
    return candidates.map((params) => (row === undefined ? { reason: NOT_IMPLEMENTED } : answerOf(row, params)));
  }

  /** The kernel that a call names, or else the first that takes its params. */
  find({ op, kernel: name, params }: Pick<Call, 'op' | 'kernel' | 'params'>): KernelObject<Operand, Context> {
    const rows = this.named(op, name);
    const found = rows.length > 1 ? rows.find((row) => takes(row, params)) : rows[0];
    if (found === undefined) throw new Error(`the backend has no kernel for this ${op}`);
    return found.kernel;
  }

  /** Without a name, all kernels of the op. */
  private named(op: string, name: string | undefined): Row<Operand, Context>[] {
    return this.rows.filter(({ info }) => info.op === op && (name === undefined || info.name === name));
  }
}
