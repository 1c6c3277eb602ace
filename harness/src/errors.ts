/** Bad usage or a bad input file. The message names the cause and the way out; the CLI exits with 2. */
export class UsageError extends Error {
  override readonly name = 'UsageError';
  readonly code = 'OPDIFF_USAGE';
}

/** A backend cannot start on this machine. The message says what is missing and how to get it. */
export class BackendAbsent extends Error {
  override readonly name = 'BackendAbsent';
  readonly code = 'OPDIFF_BACKEND_ABSENT';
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
