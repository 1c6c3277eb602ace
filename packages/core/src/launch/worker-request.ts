import type { OpOutline } from './page-request.ts';

/** What a worker is to serve. It gets this as JSON, in its one argument. */
export interface WorkerRequest {
  /** `cpu`, `webgpu`, `exec:COMMAND`, or the path of a module. */
  readonly source: string;
  readonly fill?: boolean;
  /** The module is an engine for contracts, and has no kernels. */
  readonly engine?: boolean;
  readonly opModules?: readonly string[];
  readonly ownOps?: readonly OpOutline[];
}

/** The name of the error with which a worker says that its module can only run in a page. */
export const NEEDS_PAGE = 'NeedsPage';
