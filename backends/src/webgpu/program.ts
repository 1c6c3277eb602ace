import type { BufferId, Call, Program, Variables } from '@opdiff/harness/device';
import type { KernelTable } from '../kernel-table.ts';
import { dispatchesOf, isBuiltin } from './builtin.ts';
import { type FusibleStep, fuse } from './fuse.ts';
import type { GpuState } from './machine.ts';
import type { WebGpuContext } from './module.ts';
import { type BoundDispatch, ComputePass } from './pass.ts';
import { assemble, type Shader } from './shader/assemble.ts';
import { UniformSlots } from './uniforms.ts';
import { UserCall } from './user-call.ts';
import type { GpuOperand } from './widener.ts';

/** Every device allows this many workgroups on each axis. */
const MAX_WORKGROUPS = 65_535;
const VEC4_BYTES = 16;

type Table = KernelTable<GpuOperand, WebGpuContext>;

interface Planned extends FusibleStep {
  readonly shader: Shader;
  readonly varies: boolean;
}

/** A program with its pipelines, bindings and uniforms in place, so that a run only encodes. */
export class PreparedProgram {
  private readonly machine: GpuState;
  private readonly held: BufferId[] = [];
  private readonly steps: (ComputePass | UserCall)[] = [];
  private fixed: UniformSlots | undefined;
  private varying: UniformSlots | undefined;
  /** Dispatches run one after another, so they all share it. */
  private scratch: GPUBuffer | undefined;

  constructor(machine: GpuState) {
    this.machine = machine;
  }

  async prepare({ calls, widenBindings = false }: Program, table: Table): Promise<void> {
    for (const { buffer } of calls.flatMap((call) => Object.values(call.operands))) {
      this.machine.buffers.hold(buffer);
      this.held.push(buffer);
    }
    const steps = this.stepsOf(calls, table, widenBindings).map((step) =>
      step instanceof UserCall ? step : this.plan(step),
    );
    this.allocate(steps.filter((step): step is Planned => !(step instanceof UserCall)));
    for (const step of steps) {
      if (step instanceof UserCall) this.steps.push(step);
      else this.add(this.bind(step, widenBindings));
    }
    this.fixed?.upload({});
    for (const step of this.steps) if (step instanceof UserCall) await step.pack();
  }

  async run(variables: Variables): Promise<void> {
    this.varying?.upload(variables);
    for (const step of this.steps) {
      if (step instanceof UserCall) await step.run(variables);
      else step.run();
    }
  }

  discard(): void {
    this.machine.commands.submit();
    this.machine.commands.whileWaiting = undefined;
    for (const resource of [this.fixed, this.varying, this.scratch]) resource?.destroy();
    for (const buffer of this.held) this.machine.buffers.letGo(buffer);
  }

  private add(launch: BoundDispatch): void {
    const last = this.steps.at(-1);
    const pass = last instanceof ComputePass ? last : new ComputePass(this.machine);
    if (pass !== last) this.steps.push(pass);
    pass.launches.push(launch);
  }

  private stepsOf(calls: readonly Call[], table: Table, widen: boolean): (FusibleStep | UserCall)[] {
    const steps: (FusibleStep | UserCall)[] = [];
    for (const call of calls) {
      const kernel = table.find(call);
      if (!isBuiltin(kernel)) {
        steps.push(new UserCall(this.machine, kernel, call, widen, table.reads));
        continue;
      }
      for (const dispatch of dispatchesOf(kernel, call, this.machine.hardware)) {
        const step = { call: { ...call, operands: dispatch.views ?? call.operands }, dispatch };
        const last = steps.at(-1);
        const both = last === undefined || last instanceof UserCall ? undefined : fuse(last, step);
        if (both === undefined) steps.push(step);
        else steps[steps.length - 1] = both;
      }
    }
    return steps;
  }

  private plan({ call, dispatch }: FusibleStep): Planned {
    const shader = assemble(call, dispatch, this.machine.hardware);
    const varies = shader.members.some(({ name }) => call.varying?.includes(name));
    return { call, dispatch, shader, varies };
  }

  private allocate(planned: readonly Planned[]): void {
    const varying = planned.filter(({ varies }) => varies).length;
    if (varying > 0) this.varying = new UniformSlots(this.machine, varying);
    if (planned.length > varying) this.fixed = new UniformSlots(this.machine, planned.length - varying);
    const size = planned.reduce((most, { dispatch }) => Math.max(most, dispatch.scratch ?? 0), 0) * VEC4_BYTES;
    if (size > 0) this.scratch = this.machine.device.createBuffer({ size, usage: GPUBufferUsage.STORAGE });
  }

  private bind(planned: Planned, widen: boolean): BoundDispatch {
    const { call, shader } = planned;
    const { device, buffers, widener } = this.machine;
    const { pipeline, layout } = this.pipelineOf(shader.source, call.op);
    const entries = shader.bindings.map(({ name, binding }) => ({ binding, resource: this.resource(name, planned) }));
    widener.outputs = widen ? call.writes.map((name) => buffers.operand(call.operands[name])) : [];
    const bindGroup = device.createBindGroup({ layout, entries });
    widener.outputs = [];
    const down = Math.max(1, Math.ceil(shader.workgroups / MAX_WORKGROUPS));
    return { pipeline, bindGroup, across: Math.ceil(shader.workgroups / down), down };
  }

  private resource(name: string, { call, dispatch, shader, varies }: Planned): GPUBufferBinding {
    if (name === 'p')
      return ((varies ? this.varying : this.fixed) as UniformSlots).add(shader.members, call.varying ?? []);
    if (name === 'scratch') return { buffer: this.scratch as GPUBuffer };
    const operand = this.machine.buffers.operand(call.operands[name]);
    if (name !== 'w' || dispatch.slab === undefined) return operand;
    return { buffer: operand.buffer, offset: operand.offset + dispatch.slab.offset, size: dispatch.slab.size };
  }

  private pipelineOf(code: string, label: string): { pipeline: GPUComputePipeline; layout: GPUBindGroupLayout } {
    const { device, pipelines } = this.machine;
    const known = pipelines.get(code);
    if (known !== undefined) return known;
    const module = device.createShaderModule({ label, code });
    const pipeline = device.createComputePipeline({ label, layout: 'auto', compute: { module } });
    const compiled = { pipeline, layout: pipeline.getBindGroupLayout(0) };
    pipelines.set(code, compiled);
    return compiled;
  }
}
