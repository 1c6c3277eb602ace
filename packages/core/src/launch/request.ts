import type { CheckerProfile } from '@opdiff/harness/checker';
import type { OpSpec } from '@opdiff/harness/op-spec';

/** The name under which a page finds the user's bundled module. */
export const MODULE_NAME = 'module.js';

/** As much of a user's op as it takes to check a backend module against it. */
export type OpOutline = Pick<OpSpec, 'name' | 'params' | 'families' | 'replacesBuiltIn'>;

export function outlineOf({ name, params, families, replacesBuiltIn }: OpSpec): OpOutline {
  return { name, params, families, replacesBuiltIn };
}

/** What a worker or a page is to serve. A worker gets it as JSON in its argument, and a page after the # of its address. */
export interface DeviceRequest {
  /** What follows `--backend`. */
  readonly source: string;
  /** Puts the built-in kernels of its kind, named `built-in`, behind a module's own. */
  readonly fill?: boolean;
  /** The module is an engine for contracts, and has no kernels. */
  readonly engine?: boolean;
  /** Modules with users' ops that the backend may have kernels for. A page gets their outlines instead. */
  readonly opModules?: readonly string[];
  /** The same for ops that the launching process holds as objects. */
  readonly outlines?: readonly OpOutline[];
  /** Serve it on this checking adapter. Only a worker can. */
  readonly checking?: CheckerProfile;
}

export interface StartOptions {
  /** How long a backend may take to start. Default: 30 s. */
  readonly startupMs?: number;
  /** Gets what a backend prints. Default: it shows only in the message of a crash. */
  onOutput?(text: string, source: string): void;
}
