import { conventionsOf, paramTable } from '../case.ts';
import {
  acceptedValues,
  type Device,
  FILLED_KERNEL,
  type KernelInfo,
  NOT_IMPLEMENTED,
  type Support,
  whyNoKernel,
} from '../device.ts';
import { cached } from '../helpers.ts';
import type { ChoiceParam, Params, ParamValue } from '../params.ts';
import { firstStage, type Node, type Spelling } from './graph.ts';

/** A device cannot run some call of a graph. The message names the stage, the op and the reason. */
export class Unsupported extends Error {
  override readonly name = 'Unsupported';
  readonly code = 'OPDIFF_UNSUPPORTED';
}

/** Conventions that a copy or a cast can meet, or that dense operands meet either way. */
const BRIDGED = ['in_place', 'strided', 'offsets', 'act_type', 'cache_type'];

export type ChosenKernel = Required<Pick<Node, 'spec' | 'params' | 'kernel'>>;

/** The call's params under this kernel's conventions, or the convention that cannot be met. */
export function underConventions({ spec, params }: Spelling, { either }: Node, kernel: KernelInfo): Params | string {
  const agreed: Record<string, ParamValue> = { ...params };
  for (const [name, values] of Object.entries(conventionsOf(spec))) {
    const taken = acceptedValues(kernel, name, paramTable(spec)[name] as ChoiceParam);
    const wanted = [params[name], ...(either?.[name] ?? []), ...(BRIDGED.includes(name) ? values : [])];
    const value = wanted.find((candidate) => taken.includes(candidate));
    if (value === undefined) return `it accepts ${name} ${taken.join(', ')}, not ${params[name]}`;
    agreed[name] = value;
  }
  return agreed;
}

/** Picks a kernel for each call, asking the device once for each distinct question. */
export function kernelSelector(device: Device): (node: Node) => Promise<ChosenKernel> {
  const answers = new Map<string, Promise<Support[]>>();
  const ask = ({ op, name }: KernelInfo, params: Params): Promise<Support[]> =>
    cached(answers, JSON.stringify([op, name, params]), () => device.support(op, name, [params]));
  const kernelsOf = ({ spec }: Spelling): KernelInfo[] => device.info.kernels.filter(({ op }) => op === spec.name);

  return async (node) => {
    // The backend's own kernels come first, under either spelling of the call, and then the filled ones.
    const candidates = (node.fallback ? [node, node.fallback] : [node])
      .flatMap((spelling) => kernelsOf(spelling).map((kernel) => ({ spelling, kernel })))
      .sort((a, b) => Number(a.kernel.name === FILLED_KERNEL) - Number(b.kernel.name === FILLED_KERNEL));
    const reasons: string[] = [];
    for (const { spelling, kernel } of candidates) {
      const params = underConventions(spelling, node, kernel);
      if (typeof params === 'string') {
        reasons.push(params);
        continue;
      }
      const [answer] = await ask(kernel, params);
      if ('reason' in answer) reasons.push(answer.reason);
      else return { spec: spelling.spec, params, kernel: { name: kernel.name, precision: answer.precision } };
    }
    const reason = reasons[0] ?? whyNoKernel(device.info, [node.spec.name]) ?? NOT_IMPLEMENTED;
    throw new Unsupported(`${firstStage(node)} needs ${node.spec.name}: ${reason}`);
  };
}
