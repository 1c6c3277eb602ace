import type { Checker } from './checker.ts';
import type { DType } from './dtype.ts';
import { type ChoiceParam, type Params, type ParamValue, unaskedValues } from './params.ts';
import type { Arithmetic, Precision } from './precision.ts';
import type { Flags } from './shell.ts';

export type BufferId = number;
export type ProgramId = number;

/** WebGPU binds buffers at multiples of this, so every view starts at one. */
export const VIEW_ALIGNMENT = 256;

/** A tensor inside a device buffer of the same type. */
export interface View {
  readonly buffer: BufferId;
  readonly dtype: DType;
  readonly shape: readonly number[];
  /** In bytes, a multiple of `VIEW_ALIGNMENT`. */
  readonly offset: number;
  /** Elements from the start of one row (the last axis) to the next, under `strided`. Default: no padding. */
  readonly rowStride?: number;
}

/** One op call. Its params are complete, and two operands share a buffer only under `in_place`. */
export interface Call {
  readonly op: string;
  /** Which of the op's kernels. Default: the first that takes these params. */
  readonly kernel?: string;
  readonly params: Params;
  readonly operands: Readonly<Record<string, View>>;
  /** The operands that it writes or updates. */
  readonly writes: readonly string[];
  /** Params that each run takes from its variables of the same name, such as `cache_len`. */
  readonly varying?: readonly string[];
}

/** Plain data, without branches, so that it can be replayed and sent to another process. */
export interface Program {
  readonly calls: readonly Call[];
  /** WebGPU: extend bindings over the guard band after each operand, unless a shader mentions `arrayLength`. */
  readonly widenBindings?: boolean;
}

export type Variables = Readonly<Record<string, number>>;
export type Accepts = Readonly<Record<string, readonly ParamValue[]>>;
export type BackendKind = 'host' | 'webgpu' | 'webgl';

/** The name of a kernel that `--fill` took from a built-in backend. */
export const FILLED_KERNEL = 'built-in';

export interface KernelInfo {
  readonly op: string;
  /** Only where the backend names its kernels. */
  readonly name?: string;
  /** A convention that is not listed keeps its default. */
  readonly accepts: Accepts;
  /** Our own kernels take every value of a convention that they do not list. */
  readonly acceptsAll?: boolean;
  /** The conventions that the kernel lists itself, and not through its backend. */
  readonly ownConventions?: readonly string[];
  /** The only values that it takes of some other params. */
  readonly params?: Accepts;
  /** It has a `pack`, so a program holds on to the `w` that it was prepared with. */
  readonly packs?: boolean;
  /** The numbers in the source of its `supports`: sizes worth asking about. */
  readonly hints?: readonly number[];
}

/** What the hello of an `exec:` client has said that it does. */
export interface ClientInfo {
  /** The ops whose references it traces. */
  readonly traced?: readonly string[];
  /** It takes guard bands, and reports changed inputs. */
  readonly guards: boolean;
  /** The name of its own clock. */
  readonly timer?: string;
}

export interface DeviceInfo {
  readonly name: string;
  readonly kind: BackendKind;
  readonly adapter: string;
  /** The flags with which a repeat command gets this adapter. */
  readonly adapterFlags?: Flags;
  /** The least and the most invocations in a subgroup of its adapter. */
  readonly subgroupSizes?: readonly number[];
  /** A GPU API emulated on the processor. */
  readonly software: boolean;
  /** Of kind `host`, but its kernels say that they run on a GPU. */
  readonly gpu?: boolean;
  /** Only where the kernels are those of an `exec:` client. */
  readonly client?: ClientInfo;
  readonly kernels: readonly KernelInfo[];
  /** Its kernels for users' ops that have built-in ops' names. They are kept apart, so that no block or model calls them. */
  readonly replacements?: readonly KernelInfo[];
  /** The users' ops that it has kernels for. */
  readonly ownOps?: readonly string[];
}

export const NOT_IMPLEMENTED = 'not implemented';

/** Why a backend has no kernel for these built-in ops, though it may have some of their names. */
export function whyNoKernel({ replacements = [] }: DeviceInfo, ops: readonly string[]): string | undefined {
  const replaced = ops.filter((name) => replacements.some(({ op }) => op === name));
  if (replaced.length === 0) return undefined;
  return `its ${replaced.join(' and ')} is an op of your own, and cannot run calls of the built-in op of that name`;
}

/** GPUs get WGSL's allowances for `sin`, `cos` and f16. */
export function isGpu({ kind, gpu = false }: DeviceInfo): boolean {
  return kind !== 'host' || gpu;
}

/** A kernel's answer for one set of params: the precision that it computes in, or why it cannot run them. */
export type Support = { readonly precision: Precision } | Refusal;

export interface Refusal {
  readonly reason: string;
  /** The values that the kernel's `params` give in place of those that it was asked about. */
  readonly instead?: Accepts;
  /** The kernel would take them on a machine that had what it needs. */
  readonly absent?: boolean;
}

export type UnknownReads = Readonly<Record<'operand' | 'param', readonly string[]>>;

/**
 * Memory and kernels, here or in another process. Commands take effect in the order given. A command that returns
 * nothing reports its failure through the next promise; `DeviceLost` means that the device is of no more use.
 */
export interface Device {
  readonly info: DeviceInfo;
  /** It works on its own, and sends each answer before it goes on, so that a crash loses no earlier answer. */
  readonly pipelined?: boolean;
  /** Asks a kernel's `supports` and `precision`, and the device's limits, about many params at once. */
  support(op: string, kernel: string | undefined, candidates: readonly Params[]): Promise<Support[]>;
  /** A buffer of zeros. `bytes` is a multiple of 4. */
  allocate(dtype: DType, bytes: number): BufferId;
  /** Offset and length are multiples of 4. The caller leaves `bytes` alone until the next promise settles. */
  write(buffer: BufferId, offset: number, bytes: Uint8Array): void;
  /** Waits for all earlier commands. Offset and length are multiples of 4. The result belongs to the caller. */
  read(buffer: BufferId, offset: number, length: number): Promise<Uint8Array>;
  /** A prepared program keeps its buffers alive until it is discarded. */
  release(buffer: BufferId): void;
  /** Does all the work that can be done once: pipelines, bindings, `pack`. Weights are written before this. */
  prepare(program: Program): Promise<ProgramId>;
  /** Settles once the calls are queued. */
  run(program: ProgramId, variables?: Variables): Promise<void>;
  /** Milliseconds by the device's own clock for that many runs back to back, or nothing if it has no such clock. */
  time?(program: ProgramId, runs: number, variables?: Variables): Promise<number | undefined>;
  /** Milliseconds for that many of its fastest copies from one buffer of this size to another, or nothing if it cannot say. */
  timeCopy?(bytes: number, runs: number): Promise<number | undefined>;
  discard(program: ProgramId): void;
  /** The names that a user's kernel has looked for in its operands and its params, and not found. */
  unknownReads?(op: string, kernel: string | undefined): Promise<UnknownReads | undefined>;
  /** Adds the end of what its process has printed to the message of a hang. */
  withLastOutput?(cause: string): string;
  /** Tears down. With `force` it waits for nothing: the way to end a device that hangs. */
  close(force?: boolean): Promise<void>;
}

/** What runs an op on a backend that has no kernel for it, out of the kernels that it has. */
export interface StandIn {
  readonly info: KernelInfo;
  /** Of the values that it accepts of each convention, those that are worth a case, the usual one first. */
  readonly tried: Accepts;
  /** A device that takes calls of the op. */
  wrap(device: Device): Device;
  support(device: Device, id: string, params: Params): Promise<Support>;
  /** What a case that it supports is judged by, given what it would be at full precision. */
  arithmetic(id: string, full: Arithmetic): Arithmetic;
}

/** Something that can start a device, again and again. */
export interface Backend {
  /** What follows `--backend` in a command that repeats a case. */
  readonly source: string;
  /** Its name in reports if it never starts. */
  readonly name: string;
  /** Rejects with `BackendAbsent` if this machine cannot run it, and with `UsageError` if it is malformed. */
  start(): Promise<Device>;
  /** Where its WebGPU kernels, if it has any, are to be checked for races. */
  readonly checker?: Checker;
}

/** The values of a convention that a kernel takes. */
export function acceptedValues(
  { accepts, acceptsAll }: KernelInfo,
  name: string,
  param: ChoiceParam,
): readonly ParamValue[] {
  return accepts[name] ?? (acceptsAll ? param.values : unaskedValues(param));
}
