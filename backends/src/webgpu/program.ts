import type { Call, Program, Variables } from '@opdiff/harness/device';
import { cached } from '@opdiff/harness/helpers';
import type { DeviceProgram } from '../kernel-device.ts';
import { isBuiltin } from './builtin.ts';
import type { WebGpuDevice } from './device.ts';
import { type FusibleStep, fuse, mayFuse } from './fuse.ts';
import type { GpuState } from './machine.ts';
import { type BoundDispatch, ComputePass } from './pass.ts';
import { assemble, type Shader } from './shader/assemble.ts';
import { UniformSlots } from './uniforms.ts';
import { prepareUserCall, type UserCall } from './user-call.ts';

/** Every device allows this many workgroups on each axis. */
const MAX_WORKGROUPS = 65_535;
const VEC4_BYTES = 16;

interface Planned extends FusibleStep {
  readonly shader: Shader;
  readonly varies: boolean;
}

/** A program with its pipelines, bindings and uniforms in place, so that a run only encodes. */
export class WebGpuProgram implements DeviceProgram {
  private readonly machine: GpuState;
  private readonly owner: WebGpuDevice;
  private readonly steps: (ComputePass | UserCall)[] = [];
  private fixed: UniformSlots | undefined;
  private varying: UniformSlots | undefined;
  /** Dispatches run one after another, so they all share it. */
  private scratch: GPUBuffer | undefined;

  constructor(owner: WebGpuDevice) {
    this.owner = owner;
    this.machine = owner.machine;
  }

  async prepare({ calls, widenBindings = false }: Program): Promise<void> {
    const steps = this.stepsOf(calls).map((step) => ('dispatch' in step ? this.plan(step) : step));
    this.allocate(steps.filter((step) => 'dispatch' in step));
    for (const step of steps) {
      if ('dispatch' in step) this.add(this.bind(step, widenBindings));
      else this.steps.push(await prepareUserCall(this.owner, step, widenBindings));
    }
    this.fixed?.upload({});
  }

  async run(variables: Variables): Promise<void> {
    this.varying?.upload(variables);
    for (const step of this.steps) {
      if (step instanceof ComputePass) step.run();
      else await step(variables);
    }
  }

  discard(): void {
    this.machine.commands.submit();
    this.machine.commands.whileWaiting = undefined;
    for (const resource of [this.fixed, this.varying, this.scratch]) resource?.destroy();
  }

  private add(launch: BoundDispatch): void {
    const last = this.steps.at(-1);
    const pass = last instanceof ComputePass ? last : new ComputePass(this.machine);
    if (pass !== last) this.steps.push(pass);
    pass.launches.push(launch);
  }

  /** The dispatches of built-in kernels, and the calls of users' kernels as they are. */
  private stepsOf(calls: readonly Call[]): (FusibleStep | Call)[] {
    const steps: (FusibleStep | Call)[] = [];
    for (const call of calls) {
      const kernel: object = this.owner.kernels.find(call);
      if (!isBuiltin(kernel)) {
        steps.push(call);
        continue;
      }
      for (const dispatch of [kernel.run(call.params, { ...this.machine.hardware, views: call.operands })].flat()) {
        const step = { call: { ...call, operands: dispatch.views ?? call.operands }, dispatch };
        const last = steps.at(-1);
        if (last !== undefined && 'dispatch' in last && mayFuse(last, step)) steps[steps.length - 1] = fuse(last, step);
        else steps.push(step);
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
    const { device, widener } = this.machine;
    const { pipeline, layout } = this.pipelineOf(shader.source, call.op);
    const entries = shader.bindings.map(({ name, binding }) => ({ binding, resource: this.resource(name, planned) }));
    widener.outputs = widen ? call.writes.map((name) => this.owner.operandOf(call.operands[name])) : [];
    const bindGroup = device.createBindGroup({ layout, entries });
    widener.outputs = [];
    const down = Math.max(1, Math.ceil(shader.workgroups / MAX_WORKGROUPS));
    return { pipeline, bindGroup, across: Math.ceil(shader.workgroups / down), down };
  }

  private resource(name: string, { call, dispatch, shader, varies }: Planned): GPUBufferBinding {
    if (name === 'p')
      return ((varies ? this.varying : this.fixed) as UniformSlots).add(shader.members, call.varying ?? []);
    if (name === 'scratch') return { buffer: this.scratch as GPUBuffer };
    const operand = this.owner.operandOf(call.operands[name]);
    if (name !== 'w' || dispatch.slab === undefined) return operand;
    return { buffer: operand.buffer, offset: operand.offset + dispatch.slab.offset, size: dispatch.slab.size };
  }

  private pipelineOf(code: string, label: string): { pipeline: GPUComputePipeline; layout: GPUBindGroupLayout } {
    const { device, pipelines } = this.machine;
    return cached(pipelines, code, () => {
      const module = device.createShaderModule({ label, code });
      const pipeline = device.createComputePipeline({ label, layout: 'auto', compute: { module } });
      return { pipeline, layout: pipeline.getBindGroupLayout(0) };
    });
  }
}
