import type { Call, Variables } from '@opdiff/harness/device';
import type { Params } from '@opdiff/harness/params';
import type { Renderer } from './renderer.ts';
import type { Scratch } from './scratch.ts';
import type { TextureView } from './view.ts';

/** One call of a program, with what it takes to prepare it. */
export interface CallSite {
  readonly call: Call;
  readonly views: Readonly<Record<string, TextureView>>;
  readonly renderer: Renderer;
  readonly scratch: Scratch;
}

/** A prepared call. Only a user's kernel gives a promise. */
export type Step = (variables: Variables) => Promise<void> | undefined;

export function paramsOfRun({ params, varying = [] }: Call, variables: Variables): Params {
  const current = { ...params };
  for (const name of varying) {
    if (variables[name] === undefined) throw new Error(`this program needs the variable ${name}`);
    current[name] = variables[name];
  }
  return current;
}
