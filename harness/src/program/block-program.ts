import { completeParams, conventionsOf, paramTable } from '../case.ts';
import {
  type Accepts,
  acceptedValues,
  type Device,
  type DeviceInfo,
  FILLED_KERNEL,
  type KernelInfo,
  type StandIn,
  type Support,
} from '../device.ts';
import { cached, mapRecord } from '../helpers.ts';
import type { OpSpec } from '../op-spec.ts';
import type { Params, ParamValue } from '../params.ts';
import { type Arithmetic, FULL_PRECISION, isFullPrecision } from '../precision.ts';
import type { BlockArithmetic, CallArithmetic, FusedBlock } from './block.ts';
import { firstStage, type Graph, type Node } from './graph.ts';
import { ProgramDevice } from './program-device.ts';
import { Unsupported } from './select-kernel.ts';

/** The backend's own kernels for an op, or else the ones that `--fill` added. */
function kernelsFor({ kernels }: DeviceInfo, { name }: OpSpec): KernelInfo[] {
  const all = kernels.filter(({ op }) => op === name);
  const own = all.filter((kernel) => kernel.name !== FILLED_KERNEL);
  return own.length > 0 ? own : all;
}

function takes(info: DeviceInfo, op: OpSpec, name: string, value: ParamValue): boolean {
  const param = paramTable(op)[name];
  if (param?.kind !== 'convention') return true;
  return kernelsFor(info, op).some((kernel) => acceptedValues(kernel, name, param).includes(value));
}

/** The values of each of the block's conventions that all of its ops take. Without any, fitting will say why. */
function sharedConventions(info: DeviceInfo, spec: FusedBlock, ops: readonly OpSpec[]): Accepts {
  return mapRecord(conventionsOf(spec), (values, name) => {
    const shared = values.filter((value) => ops.every((op) => takes(info, op, name, value)));
    return shared.length > 0 ? shared : values.slice(0, 1);
  });
}

/** Why a fitted call would not compute what the block's own call does. */
function mismatch(node: Node, fitted: Node, params: Params): string | undefined {
  const needs = `${firstStage(node)} needs ${node.spec.name}`;
  if (params.offsets === true && fitted.params.offsets === false) return `${needs}: it accepts only offsets=false`;
  const narrowed = ['act_type', 'cache_type'].find(
    (name) => fitted.params[name] !== node.params[name] && fitted.params[name] !== 'f32',
  );
  return narrowed && `${needs}: it accepts ${narrowed} ${fitted.params[narrowed]}, not ${node.params[narrowed]}`;
}

/** Fitting adds copies and casts, and gives a call whose output is cast a longer name. */
function fittedCall({ nodes }: Graph, node: Node): Node {
  const ops = [node.spec, node.fallback?.spec];
  const stage = firstStage(node);
  const isIt = (name: string): boolean => name === stage || /^(.*)\.(f32|b?f16)$/.exec(name)?.[1] === stage;
  return nodes.find((fitted) => ops.includes(fitted.spec) && isIt(firstStage(fitted))) as Node;
}

function arithmeticOfCall({ either = {} }: Node, { kernel, params }: Node): CallArithmetic {
  const conventions = mapRecord(either, (_, name) => params[name]);
  return { conventions, precision: kernel && !isFullPrecision(kernel.precision) ? kernel.precision : undefined };
}

/** A block on a backend that has no kernel for it, but has all of its ops. */
export class BlockProgram implements StandIn {
  readonly info: KernelInfo;
  readonly tried: Accepts;
  private readonly spec: FusedBlock;
  private readonly devices = new WeakMap<Device, ProgramDevice>();
  private readonly calls = new Map<string, BlockArithmetic['calls']>();

  private constructor(spec: FusedBlock, accepts: Accepts) {
    this.spec = spec;
    this.info = { op: spec.name, name: 'program', accepts };
    const worthwhile: Accepts = { stages: [true, false], ...spec.programConventions };
    this.tried = mapRecord(accepts, (taken, name) => {
      const wanted = (worthwhile[name] ?? []).filter((value) => taken.includes(value));
      return wanted.length > 0 ? wanted : taken.slice(0, 1);
    });
  }

  /** Nothing if an op is missing, or if `--fill` would supply them all. */
  static on(info: DeviceInfo, spec: FusedBlock): BlockProgram | undefined {
    const ops = spec.wiring(completeParams(spec, {})).graph.nodes.map((node) => node.spec);
    const kernels = ops.map((op) => kernelsFor(info, op));
    const runs = kernels.every(({ length }) => length > 0) && kernels.flat().some(({ name }) => name !== FILLED_KERNEL);
    return runs ? new BlockProgram(spec, sharedConventions(info, spec, ops)) : undefined;
  }

  wrap(device: Device): ProgramDevice {
    return cached(this.devices, device, () => new ProgramDevice(device, this.spec));
  }

  /** The precision is that of the first call that declares a lower one. Each call is judged by its own. */
  async support(device: Device, id: string, params: Params): Promise<Support> {
    try {
      const fitted = await this.wrap(device).fit(params);
      const pairs = this.spec.wiring(params).graph.nodes.map((node) => [node, fittedCall(fitted, node)] as const);
      const reason = pairs.map(([node, call]) => mismatch(node, call, params)).find(Boolean);
      if (reason !== undefined) return { reason };
      const calls = pairs.map(([node, call]) => [firstStage(node), arithmeticOfCall(node, call)] as const);
      this.calls.set(id, Object.fromEntries(calls));
      return { precision: calls.map(([, { precision }]) => precision).find(Boolean) ?? FULL_PRECISION };
    } catch (error) {
      if (error instanceof Unsupported) return { reason: error.message };
      throw error;
    }
  }

  arithmetic(id: string, full: Arithmetic): BlockArithmetic {
    return { ...full, calls: this.calls.get(id) };
  }
}
