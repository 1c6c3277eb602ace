import type { Level, Suite } from '@opdiff/harness/report';

/** What `opdiff.config.ts` exports by default, or `opdiff.config.json` holds. Paths are relative to that file. */
export interface Config {
  readonly schema?: 1;
  /** As for `--backend`. Default: the three built in. */
  readonly backends?: readonly string[];
  /** Those of `backends` whose absence is an error, or `true` for all. Default: none. */
  readonly require?: boolean | readonly string[];
  /** Default: `default`. */
  readonly level?: Level;
  /** Default: 0. */
  readonly seed?: number | 'random';
  /** Default: all three. */
  readonly suites?: readonly Suite[];
  /** Default: all. */
  readonly ops?: readonly string[];
  /** Modules that export op specs of your own. */
  readonly opModules?: readonly string[];
  /** Random cases for each kernel. Default: as the level says. */
  readonly cases?: number;
  /** Checkpoints or presets, for models and contracts. Default: the tiny presets. */
  readonly checkpoints?: readonly string[];
  /** By contract, then by counter. */
  readonly budgets?: Readonly<Record<string, Readonly<Record<string, number>>>>;
  /** In models and contracts, takes the ops that a backend lacks from the built-in one. Default: false. */
  readonly fill?: boolean;
  /** Runs WebGPU and modules in Chromium. Default: false. */
  readonly browser?: boolean;
  /** Whether WebGPU kernels are checked for races. Default: those of modules, and not the built-in ones. */
  readonly sanitize?: boolean;
  /** For one case, in milliseconds. Default: it grows with the case. */
  readonly timeout?: number;
  /** Default: `opdiff.expectations.json`. */
  readonly expectations?: string;
}
