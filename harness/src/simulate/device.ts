import { caseId, conventionsOf, operandsOf } from '../case.ts';
import type { Accepts, Backend, BufferId, Call, Device, DeviceInfo, Program, ProgramId, Support } from '../device.ts';
import type { DType } from '../dtype.ts';
import type { Tensors } from '../fault.ts';
import type { OpSpec } from '../op-spec.ts';
import type { Params } from '../params.ts';
import { FULL_PRECISION, type Precision } from '../precision.ts';
import { tensorOfValues } from '../tensor.ts';
import { DrawnCase } from '../trial/draw.ts';
import { pack } from '../trial/memory.ts';

/** The values of each output. */
export type Values = Readonly<Record<string, ArrayLike<number>>>;

/** A kernel written against whole cases instead of memory: a known fault, or an honest variant. */
export interface Simulation {
  readonly name: string;
  readonly precision?: Partial<Precision>;
  readonly gpu?: boolean;
  /** Conventions that are not listed are taken in every value. */
  readonly accepts?: Accepts;
  /** Default: every shape. */
  supports?(params: Params): boolean;
  /** `call` counts the device's calls, and `drawn` is its live memory. */
  compute(drawn: DrawnCase, history: { readonly previous: Params | undefined; readonly call: number }): Values;
}

/** The values, rounded to their outputs' types. */
export function asStored({ outputs }: DrawnCase, values: Values): Tensors {
  return Object.fromEntries(
    outputs.map(({ name, dtype, shape }) => [name, tensorOfValues(dtype, shape, values[name])]),
  );
}

class SimulatedDevice implements Device {
  readonly info: DeviceInfo;
  private readonly spec: OpSpec;
  private readonly simulation: Simulation;
  private readonly buffers = new Map<BufferId, Uint8Array>();
  private readonly programs = new Map<ProgramId, Program>();
  private lastId = 0;
  private calls = 0;
  private current: DrawnCase | undefined;
  private previous: Params | undefined;

  constructor(spec: OpSpec, simulation: Simulation) {
    this.spec = spec;
    this.simulation = simulation;
    const kernels = [{ op: spec.name, accepts: { ...conventionsOf(spec), ...simulation.accepts } }];
    const kind = simulation.gpu ? 'webgpu' : 'host';
    this.info = { name: simulation.name, kind, adapter: 'simulated', software: true, kernels, replacements: kernels };
  }

  async support(_op: string, _kernel: string | undefined, candidates: readonly Params[]): Promise<Support[]> {
    const { supports = () => true, precision } = this.simulation;
    return candidates.map((params) =>
      supports(params) ? { precision: { ...FULL_PRECISION, ...precision } } : { reason: 'whole tiles only' },
    );
  }

  allocate(_dtype: DType, bytes: number): BufferId {
    this.buffers.set(++this.lastId, new Uint8Array(bytes));
    return this.lastId;
  }

  write(buffer: BufferId, offset: number, bytes: Uint8Array): void {
    this.memory(buffer).set(bytes, offset);
  }

  async read(buffer: BufferId, offset: number, length: number): Promise<Uint8Array> {
    return this.memory(buffer).slice(offset, offset + length);
  }

  release(buffer: BufferId): void {
    this.buffers.delete(buffer);
  }

  async prepare(program: Program): Promise<ProgramId> {
    this.programs.set(++this.lastId, program);
    return this.lastId;
  }

  async run(program: ProgramId): Promise<void> {
    for (const call of this.programs.get(program)?.calls ?? []) this.perform(call);
  }

  discard(program: ProgramId): void {
    this.programs.delete(program);
  }

  async close(): Promise<void> {}

  private memory(buffer: BufferId): Uint8Array {
    return this.buffers.get(buffer) as Uint8Array;
  }

  private perform({ params, operands: views }: Call): void {
    const { spec } = this;
    const operands = operandsOf(spec, params).map((operand) => {
      const { buffer, offset, rowStride } = views[operand.name];
      return { ...operand, offset, rowStride, image: this.memory(buffer) };
    });
    const drawn = new DrawnCase({ spec, params, id: caseId(spec, params) }, operands);
    if (drawn.id !== this.current?.id) this.previous = this.current?.params;
    this.current = drawn;
    const stored = asStored(drawn, this.simulation.compute(drawn, { previous: this.previous, call: this.calls++ }));
    for (const output of drawn.outputs) pack(output, stored[output.name]);
  }
}

export function simulatedBackend(spec: OpSpec, simulation: Simulation): Backend {
  return { source: simulation.name, name: simulation.name, start: async () => new SimulatedDevice(spec, simulation) };
}
