/** Bad usage or a bad input file. The message names the cause and the way out; the CLI exits with 2. */
export class UsageError extends Error {
  override readonly name = 'UsageError';
  readonly code = 'OPDIFF_USAGE';
}

/** This machine lacks what a backend or a kernel needs, which is a skip. The message says what, and how to get it. */
export class BackendAbsent extends Error {
  override readonly name: string = 'BackendAbsent';
  readonly code = 'OPDIFF_BACKEND_ABSENT';
}

/** A backend's own code threw, crashed or hung as it started. It is as absent as any, but never a skip. */
export class BackendBroken extends BackendAbsent {
  override readonly name = 'BackendBroken';
}

/** A backend that had started can no longer say what it supports, or does not start again. */
export class BackendStopped extends BackendBroken {
  /** As given to `--backend`. */
  readonly source: string;

  constructor(source: string, message: string) {
    super(message);
    this.source = source;
  }
}

/** By name, since a user's module may have its own copy of the class, or none. */
export function saysMachineLacks(error: unknown): error is Error {
  return Object(error).name === 'BackendAbsent';
}

/** What a user's `setup` threw, as the reason why its backend did not start. */
export function setupFailure(error: unknown, explain: (error: unknown) => string): Error {
  if (saysMachineLacks(error)) return new BackendAbsent(error.message);
  if (error instanceof UsageError) return error;
  return new BackendBroken(`setup() failed: ${explain(error)}. If the machine lacks something, throw BackendAbsent`);
}

/** The device, or the process that held it, is gone. Only a new one can go on. */
export class DeviceLost extends Error {
  override readonly name = 'DeviceLost';
  readonly code = 'OPDIFF_DEVICE_LOST';
}

/** The device gave no answer in time, and was ended. */
export class DeviceHung extends Error {
  override readonly name = 'DeviceHung';
  readonly code = 'OPDIFF_DEVICE_HUNG';
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
