// What passes between the run loop and the checking adapter, a WebGPU device that watches every access of a shader.
import type { Device } from './device.ts';

/** How the reason of a skipped check starts. */
export const NOT_SANITIZED = 'not checked for races';

/** What a checking adapter says that it is. */
export interface CheckerProfile {
  readonly subgroupSize: number;
  /** Features to hide. */
  readonly without?: readonly string[];
  /** Take the limits and features of the machine's own adapter, in place of WebGPU's default limits and all features. */
  readonly onDriver?: boolean;
}

export interface WatchSettings {
  readonly maxSteps: number;
  /** Reads out of bounds give a large value at these hazards' places, and zero elsewhere. */
  readonly poisoned?: 'all' | readonly string[];
}

export interface Hazard {
  readonly kind: 'race' | 'write out of bounds' | 'read out of bounds' | 'same value' | 'never written';
  /** The same across cases and subgroup sizes. */
  readonly key: string;
  readonly text: string;
  readonly advice?: string;
}

/** What the adapter has seen during one watch. */
export interface Watched {
  /** Invocations and loop rounds. */
  readonly steps: number;
  readonly hazards: readonly Hazard[];
  /** Each barrier and loop of the dispatched shaders, and whether it was passed. */
  readonly places: readonly (readonly [string, boolean])[];
  readonly outOfSteps: boolean;
  /** Why some work was not done. The outputs then mean nothing. */
  readonly notCovered?: string;
  readonly usesSubgroups: boolean;
  /** Since it started, the module has read the adapter's subgroup size, or used subgroups outside any case. */
  readonly readsSize: boolean;
  /** Since it started, the module has asked for these features, which it does not require. */
  readonly optionalFeatures: readonly string[];
}

export interface CheckingDevice extends Device {
  /** Ends the current watch and gives what it saw. With settings, starts another. */
  watch(next?: WatchSettings): Promise<Watched>;
}

/** Starts a backend on a checking adapter. */
export interface Checker {
  /** Rejects with `BackendAbsent` for a module of another kind. */
  start(profile: CheckerProfile): Promise<CheckingDevice>;
  /** The module has one state for all of its devices, so only one may be open at a time. */
  readonly sharesState?: boolean;
}

/** The reason of a module that has read the subgroup size, and then refused to start. */
export const DECLINES_SIZE = 'it declines subgroup size';
