import type { Call, Variables } from '@opdiff/harness/device';
import type { Params } from '@opdiff/harness/params';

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
