import { UsageError } from '@opdiff/harness/errors';
import type { OpSpec } from '@opdiff/harness/op-spec';
import type { Params } from '@opdiff/harness/params';
import { FieldPlace } from '@opdiff/harness/validate';
import type { UserContext } from '../module.ts';
import type { GpuOperand } from '../widener.ts';

/** One call of a kernel that `wgsl()` made. */
export interface ShaderCall {
  readonly operands: Readonly<Record<string, GpuOperand | undefined>>;
  readonly params: Params;
  readonly context: UserContext;
  /** Unknown in a page, for an op from `--op-module`. */
  readonly table: OpSpec['operands'] | undefined;
  /** Names the kernel in messages: `wgsl() for softmax`. */
  readonly owner: string;
  /** Whether a name that the shader lacks is in its source, from which the preprocessor has taken it. */
  wasRemoved(name: string): boolean;
}

export function placeOf({ owner }: ShaderCall, option: string): FieldPlace {
  return new FieldPlace(owner, option);
}

/** Throws for the first of the given names that is not in the shader. */
export function checkNames(
  call: ShaderCall,
  place: FieldPlace,
  what: string,
  given: object,
  valid: readonly string[],
): void {
  const stray = Object.keys(given).find((name) => !valid.includes(name) && !call.wasRemoved(name));
  if (stray !== undefined) throw place.unknown(what, stray, valid);
}

/** The param that a string names, or any other value as it is. */
export function paramOr(value: unknown, { params }: ShaderCall, place: FieldPlace): unknown {
  if (typeof value !== 'string') return value;
  if (Object.hasOwn(params, value)) return params[value];
  throw place.unknown('param', value, Object.keys(params));
}

/** For a name in the shader that is given no value, and is no name of the op's. */
export function unmatched(
  call: ShaderCall,
  what: string,
  kind: string,
  nearest: string | undefined,
  way: string,
): UsageError {
  const hint = nearest === undefined ? '' : ` Did you mean "${nearest}"?`;
  return new UsageError(`${call.owner} has nothing for ${what}, and the op has no ${kind} of that name.${hint} ${way}`);
}
