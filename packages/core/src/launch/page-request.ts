import type { OpSpec } from '@opdiff/harness/op-spec';

/** The name under which a page finds the user's bundled module. */
export const MODULE_NAME = 'module.js';

/** As much of a user's own op as it takes to check a backend module against it. */
export type OpOutline = Pick<OpSpec, 'name' | 'params' | 'families'>;

export function outlineOf({ name, params, families }: OpSpec): OpOutline {
  return { name, params, families };
}

/** What a page is to serve. It finds this as JSON after the # of its address. */
export interface PageRequest {
  /** What follows `--backend`. */
  readonly source: string;
  /** Default: the user's module. */
  readonly builtin?: 'webgl' | 'webgpu';
  readonly fill?: boolean;
  /** The module is an engine for contracts, and has no kernels. */
  readonly engine?: boolean;
  readonly ownOps?: readonly OpOutline[];
}
