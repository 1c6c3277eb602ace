import type { Call, Variables, View } from '@opdiff/harness/device';
import type { Params } from '@opdiff/harness/params';

export function mapOperands<T>({ operands }: Call, change: (view: View) => T): Record<string, T> {
  return Object.fromEntries(Object.entries(operands).map(([name, view]) => [name, change(view)]));
}

export function variableOf(variables: Variables | undefined, name: string): number {
  const value = variables?.[name];
  if (value === undefined) throw new Error(`this program needs the variable ${name}`);
  return value;
}

/** A copy of a call's params, with those that vary taken from this run. */
export function paramsOfRun({ params, varying = [] }: Call, variables: Variables): Params {
  const current = { ...params };
  for (const name of varying) current[name] = variableOf(variables, name);
  return current;
}

/** What kernels have packed from one buffer since it was last written, by kernel and then by view. */
export class PackCache extends Map<object, Map<string, unknown>> {
  async once(kernel: object, view: View, pack: () => unknown): Promise<unknown> {
    const packs = this.get(kernel) ?? new Map<string, unknown>();
    this.set(kernel, packs);
    const key = JSON.stringify(view);
    if (!packs.has(key)) packs.set(key, await pack());
    return packs.get(key);
  }
}
