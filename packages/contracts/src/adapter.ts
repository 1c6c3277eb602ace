import type { PagedCapture, Paging } from '@opdiff/engine/runtime/paged-capture';
import type { Precision } from '@opdiff/harness/precision';
import type { HostMemory } from './meter/host-memory.ts';
import type { Awaitable, Counts } from './meter/meter.ts';

export type { PagedCapture, Paging };

/** One conversation. Every method may be async, and each that is left out is a skip. Logits are the last position's. */
export interface EngineSequence {
  /** How many positions it has run. */
  readonly length?: number;
  /** Runs tokens after those that it holds, and gives the logits. */
  prefill?(tokens: readonly number[]): Awaitable<Float32Array>;
  /** The same for embeddings, `[count, hidden]`. */
  prefillFrames?(frames: Float32Array): Awaitable<Float32Array>;
  /** Runs one token as decoding does, and gives the logits. */
  step?(token: number): Awaitable<Float32Array>;
  /** Runs one token, and gives the argmax of the logits. */
  greedy?(token: number): Awaitable<number>;
  /** Where `step` replays a capture: the same step without one. */
  directStep?(token: number): Awaitable<Float32Array>;
  /** Its caches and recurrent state, by name. */
  readState?(): Awaitable<Readonly<Record<string, Float32Array>>>;
  /** Makes it like a new one. */
  reset?(): Awaitable<void>;
  dispose?(): Awaitable<void>;
}

/** A model on the device. */
export interface EngineModel {
  readonly vocab: number;
  /** The length of an embedding frame. */
  readonly hidden?: number;
  newSequence(): Awaitable<EngineSequence>;
  /** Lets go of the weights, while sequences that have captured a step go on. */
  releaseWeights?(): Awaitable<void>;
  capturePaged?(paging: Paging): Awaitable<PagedCapture>;
  /** Called after its sequences have been disposed of. */
  dispose?(): Awaitable<void>;
}

/** What to load, as plain data. */
export interface LoadRequest {
  /** The most positions in a sequence. One more is an error. */
  readonly capacity: number;
  /** The absolute path of a Hugging Face folder or a GGUF file. Absent if no model was named: load your own. */
  readonly checkpoint?: string;
}

/** What an engine of each kind gets to load on. */
export interface EngineDevices {
  host: { readonly device: HostMemory };
  webgpu: { readonly adapter: GPUAdapter; readonly device: GPUDevice };
  webgl: { readonly gl: WebGL2RenderingContext };
}

/** The default export of the module that `--engine` names. */
export interface Engine<Kind extends keyof EngineDevices = 'host'> {
  /** Default: from the file's name. */
  readonly name?: string;
  /** Default: `host`. */
  readonly kind?: Kind;
  /** The WebGPU features that it needs. */
  readonly features?: readonly string[];
  /** What it computes in. Default: `f32`. */
  readonly precision?: Precision['operands'];
  /** Called anew for each contract. */
  load(context: LoadRequest & EngineDevices[Kind]): Awaitable<EngineModel>;
  /** For an engine on a device of its own: its running totals, which then stand in for the meter. */
  counters?(): Awaitable<Partial<Counts>>;
}
