/** A kernel's `params`: the shapes that it takes, stated so that nothing need be searched. */
import type { Accepts, Refusal } from '@opdiff/harness/device';
import { UsageError } from '@opdiff/harness/errors';
import type { Params, ParamValue } from '@opdiff/harness/params';
import type { Taken } from './module.ts';

type Declared = Readonly<Record<string, Taken>>;

export function listedParams(declared: Declared = {}): Accepts {
  return Object.fromEntries(Object.entries(declared).filter(([, taken]) => Array.isArray(taken))) as Accepts;
}

function valuesTaken(name: string, taken: Taken, params: Params, owner: string): readonly ParamValue[] {
  const values = [typeof taken === 'function' ? taken(params) : taken].flat();
  const isValue = (value: unknown): boolean => typeof value === typeof params[name] && !Number.isNaN(value);
  if (values.length > 0 && values.every(isValue)) return values;
  throw new UsageError(
    `params.${name} of ${owner} gave [${values.map(String)}]: return a value of ${name}, or a list of them`,
  );
}

/** Lists come first, so that a function sees only the values that they allow. */
export function refusalBy(declared: Declared, params: Params, owner: string): Refusal | undefined {
  for (const rules of [listedParams(declared), declared]) {
    const misfits = Object.entries<Taken>(rules)
      .map(([name, taken]) => ({ name, taken, values: valuesTaken(name, taken, params, owner) }))
      .filter(({ name, values }) => !values.includes(params[name]));
    if (misfits.length === 0) continue;
    const [{ name, taken }] = misfits;
    return {
      reason:
        typeof taken === 'function'
          ? `its ${name} follows from other params`
          : `takes only ${name}=${taken.join(', ')}`,
      instead: Object.fromEntries(misfits.map((each) => [each.name, each.values])),
    };
  }
  return undefined;
}
