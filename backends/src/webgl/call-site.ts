import type { Call, Variables } from '@opdiff/harness/device';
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
