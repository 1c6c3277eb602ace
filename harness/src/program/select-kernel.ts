import { paramTable } from '../case.ts';
import { type Device, FILLED_KERNEL, type KernelInfo, NOT_IMPLEMENTED, whyNoKernel } from '../device.ts';
import type { Params, ParamValue } from '../params.ts';
import type { Precision } from '../precision.ts';
import { firstStage, type Node, type Spelling } from './graph.ts';

/** A device cannot run some call of a graph. The message names the stage, the op and the reason. */
export class Unsupported extends Error {
  override readonly name = 'Unsupported';
  readonly code = 'OPDIFF_UNSUPPORTED';
}

/** Conventions that a copy or a cast can meet, or that dense operands meet either way. */
const BRIDGED = ['in_place', 'strided', 'offsets', 'act_type', 'cache_type'];

export interface ChosenKernel extends Spelling {
  readonly kernel: { readonly name?: string; readonly precision: Precision };
}

/** The call's params under this kernel's conventions, or the convention that cannot be met. */
function underConventions({ spec, params }: Spelling, { either }: Node, { accepts }: KernelInfo): Params | string {
  const agreed: Record<string, ParamValue> = { ...params };
  for (const [name, param] of Object.entries(paramTable(spec))) {
    if (param.kind !== 'convention') continue;
    const taken = accepts[name] ?? [param.values[0]];
    const wanted = [params[name], ...(either?.[name] ?? []), ...(BRIDGED.includes(name) ? param.values : [])];
    const value = wanted.find((candidate) => taken.includes(candidate));
    if (value === undefined) return `it accepts ${name} ${taken.join(', ')}, not ${params[name]}`;
    agreed[name] = value;
  }
  return agreed;
}

/** Picks a kernel for each call, asking the device once for each distinct question. */
export class KernelSelector {
  private readonly device: Device;
  private readonly answers = new Map<string, Precision | string>();

  constructor(device: Device) {
    this.device = device;
  }

  /** The backend's own kernels come first, under either spelling of the call, and then the filled ones. */
  async select(node: Node): Promise<ChosenKernel> {
    const spellings = node.fallback ? [node, node.fallback] : [node];
    const candidates = spellings
      .flatMap((spelling) => this.kernelsOf(spelling).map((kernel) => ({ spelling, kernel })))
      .sort((a, b) => Number(a.kernel.name === FILLED_KERNEL) - Number(b.kernel.name === FILLED_KERNEL));
    const reasons: string[] = [];
    for (const { spelling, kernel } of candidates) {
      const params = underConventions(spelling, node, kernel);
      const answer = typeof params === 'string' ? params : await this.ask(kernel, params);
      if (typeof answer === 'string') reasons.push(answer);
      else return { spec: spelling.spec, params: params as Params, kernel: { name: kernel.name, precision: answer } };
    }
    const reason = reasons[0] ?? whyNoKernel(this.device.info, [node.spec.name]) ?? NOT_IMPLEMENTED;
    throw new Unsupported(`${firstStage(node)} needs ${node.spec.name}: ${reason}`);
  }

  private kernelsOf({ spec }: Spelling): KernelInfo[] {
    return this.device.info.kernels.filter(({ op }) => op === spec.name);
  }

  private async ask({ op, name }: KernelInfo, params: Params): Promise<Precision | string> {
    const question = JSON.stringify([op, name, params]);
    let answer = this.answers.get(question);
    if (answer === undefined) {
      const [support] = await this.device.support(op, name, [params]);
      answer = 'reason' in support ? support.reason : support.precision;
      this.answers.set(question, answer);
    }
    return answer;
  }
}
