import type { Level, Shard } from '@opdiff/harness/report';
import type { BackendDefinition } from './define-backend.ts';
import type { SpecOrClass } from './op-types.ts';

/**
 * What `--backend` takes, the URL of a module's file, or a module's default export. All but the last run in a process
 * of their own.
 */
export type BackendSource = string | URL | BackendDefinition;

/** Which cases run, and how. Paths are relative to the working folder. */
export interface CaseOptions {
  /** Default: all. */
  readonly ops?: readonly string[];
  /** Runs only the kernel of this name. One without a name goes by its op's. Default: all. */
  readonly kernel?: string;
  /** The ids of the cases to run, in order; or the number of random cases for each kernel. Default: 12, or 60. */
  readonly cases?: readonly string[] | number;
  /** A checkpoint or a preset: the calls of its decode step and its prefill run in place of the ops' own cases. */
  readonly from?: string;
  /** With `from`, the format of a preset's matrices. Default: `f32`. */
  readonly wType?: string;
  /** With `from`, the tokens of the prefill. Default: 35. */
  readonly promptLength?: number;
  /** Ops of your own: spec classes or instances, or the paths of modules that export them. */
  readonly specs?: readonly (SpecOrClass | string)[];
  /** Default: 0. */
  readonly seed?: number;
  /** `full` adds large cases and more random ones. Default: `default`. */
  readonly level?: Level;
  /** Runs one part of the cases. Default: all. */
  readonly shard?: Shard;
  /** For one case, in milliseconds. Default: it grows with the case. */
  readonly timeout?: number;
  /** For a backend to start, in milliseconds. Default: 30,000. */
  readonly startupTimeout?: number;
  /** A backend that cannot start is an error, not a skip, as under `OPDIFF_REQUIRE=1`. Default: false. */
  readonly require?: boolean;
  /** Runs `webgpu` and module files in Chromium. Default: false. */
  readonly browser?: boolean;
  /** Whether WebGPU kernels are checked for races. Default: those of modules, and not the built-in ones. */
  readonly sanitize?: boolean;
  /** Fails a kernel that gives different bits when a case is repeated. Default: false. */
  readonly deterministic?: boolean;
  /** A folder for the smallest case of each finding, as safetensors. Default: none is saved. */
  readonly saveFailures?: string;
}

export interface RunOptions extends CaseOptions {
  /** Default: the three built in. */
  readonly backends?: readonly BackendSource[];
  /** Ends the run early. The report then holds what has finished, with `complete: false`. */
  readonly signal?: AbortSignal;
}
