import type { Watched, WatchSettings } from '@opdiff/harness/checker';
import { messageOf } from '@opdiff/harness/errors';
import { NotCovered, OutOfSteps, Watch } from '../run/watch.ts';
import type { ComputeShader } from '../wgsl/compile.ts';

/** For what a module dispatches outside any case, as in `setup`. */
const IDLE_STEPS = 2 ** 22;

/** One watch after another over a device's work, and what the module has asked of its adapter. */
export class Watcher {
  readsSize = false;
  readonly askedFeatures = new Set<string>();
  private readonly subgroupSize: number;
  private watch: Watch;
  private isIdle = true;
  private usesSubgroups = false;
  private outOfSteps = false;
  private notCovered: string | undefined;
  /** Later cases may depend on what was left undone outside any case. */
  private lastingGap: string | undefined;

  constructor(subgroupSize: number) {
    this.subgroupSize = subgroupSize;
    this.watch = new Watch({ subgroupSize, maxSteps: IDLE_STEPS });
  }

  /** Runs a command. Nothing that goes wrong in it is the module's fault, so the module never hears of it. */
  attempt(command: () => void): void {
    try {
      command();
    } catch (error) {
      if (error instanceof OutOfSteps && !this.isIdle) this.outOfSteps = true;
      else if (this.isIdle) this.lastingGap ??= gapOf(error);
      else this.notCovered ??= gapOf(error);
    }
  }

  dispatch(shader: ComputeShader, groups: readonly number[], bound: readonly Uint8Array[]): void {
    // After work that was left undone, a shader's inputs are wrong, and so may be the addresses that it makes of them.
    if (this.outOfSteps || (this.notCovered ?? this.lastingGap) !== undefined) return;
    this.usesSubgroups ||= shader.usesSubgroups;
    this.readsSize ||= shader.usesSubgroups && this.isIdle;
    shader.dispatch(groups, bound, this.watch);
  }

  /** Ends the current watch and gives what it saw. */
  next(settings: WatchSettings | undefined, required: readonly string[]): Watched {
    const { watch, outOfSteps, usesSubgroups, readsSize } = this;
    const watched = {
      steps: watch.steps,
      hazards: watch.hazards,
      places: [...watch.places],
      outOfSteps,
      notCovered: this.lastingGap ?? this.notCovered,
      usesSubgroups,
      readsSize,
      optionalFeatures: [...this.askedFeatures].filter((feature) => !required.includes(feature)),
    };
    this.watch = new Watch({ subgroupSize: this.subgroupSize, maxSteps: IDLE_STEPS, ...settings });
    this.isIdle = settings === undefined;
    this.outOfSteps = this.usesSubgroups = false;
    this.notCovered = undefined;
    return watched;
  }
}

function gapOf(error: unknown): string {
  if (error instanceof NotCovered) return `the checking adapter does not cover ${error.message}`;
  if (error instanceof OutOfSteps) return 'setup() dispatches more work than the checking adapter has time for';
  return `the checking adapter failed, which is a bug in opdiff: ${messageOf(error)}`;
}
