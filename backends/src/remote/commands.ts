import type {
  BufferId,
  DeviceInfo,
  Program,
  ProgramId,
  Support,
  UnknownReads,
  Variables,
} from '@opdiff/harness/device';
import type { DType } from '@opdiff/harness/dtype';
import type { Params } from '@opdiff/harness/params';

/**
 * Commands that get no answer, with their arguments. The client picks the ids, so it never waits for one.
 * A failure is kept, and is the answer to the next request.
 */
export interface Notices {
  allocate: { buffer: BufferId; dtype: DType; bytes: number };
  write: { buffer: BufferId; offset: number; bytes: Uint8Array };
  release: { buffer: BufferId };
  prepare: { id: ProgramId; program: Program };
  run: { id: ProgramId; variables?: Variables };
  discard: { id: ProgramId };
}

export interface Requests {
  hello: { args: undefined; answer: DeviceInfo };
  support: { args: { op: string; kernel?: string; candidates: readonly Params[] }; answer: Support[] };
  unknownReads: { args: { op: string; kernel?: string }; answer: UnknownReads | undefined };
  read: { args: { buffer: BufferId; offset: number; length: number }; answer: Uint8Array };
  time: { args: { id: ProgramId; runs: number; variables?: Variables }; answer: number | undefined };
  timeCopy: { args: { bytes: number; runs: number }; answer: number | undefined };
  task: { args: TaskMessage; answer: unknown };
  close: { args: undefined; answer: unknown };
}

/** Starts a task. A task's own requests, in the other direction, have the same shape. */
export interface TaskMessage {
  readonly task: number;
  readonly name: string;
  readonly args: unknown;
}

/** Asks whoever started the task. */
export type Ask = (name: string, args?: unknown) => Promise<unknown>;

/** What arrives has no type, and its handler states the one that it expects. A method's type allows that. */
export type Handler<More extends unknown[] = []> = { handle(args: unknown, ...more: More): unknown }['handle'];

/** Work that runs beside the device. Arguments and results are JSON data, typed arrays and non-finite numbers. */
export type Tasks = Readonly<Record<string, Handler<[Ask]>>>;

/** What a task may ask for, by name. */
export type Answers = Readonly<Record<string, Handler>>;
