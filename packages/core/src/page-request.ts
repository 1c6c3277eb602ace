/** The name under which a page finds the user's bundled module. */
export const MODULE_NAME = 'module.js';

/** What a page is to serve. It finds this as JSON after the # of its address. */
export interface PageRequest {
  /** What follows `--backend`. */
  readonly source: string;
  /** Default: the user's module. */
  readonly builtin?: 'webgl' | 'webgpu';
  readonly fill?: boolean;
}
