import { type Case, repairedCase } from '../case.ts';
import { type Param, type Params, type ParamValue, unaskedValues } from '../params.ts';
import type { TestedKernel } from '../trial/kernel.ts';

function otherValues(param: Param, value: ParamValue): ParamValue[] {
  if (param.kind === 'convention' && !param.unasked) return [];
  if ('values' in param) return unaskedValues(param).filter((other) => other !== value);
  // The furthest first: a remembered value should make a large difference.
  if (param.kind === 'real')
    return param.draws.toSorted((a, b) => Math.abs(b - Number(value)) - Math.abs(a - Number(value)));
  const size = Number(value);
  return [size + 1, size - 1, size + 2, 2 * size, Math.floor(size / 2)];
}

export function differingParams(a: Params, b: Params): string[] {
  return Object.keys(a).filter((name) => a[name] !== b[name]);
}

/** The first supported case that differs from this one in that param alone. */
async function stepFrom(kernel: TestedKernel, { params }: Case, name: string): Promise<Case[]> {
  const candidates = otherValues(kernel.spec.params[name], params[name])
    .flatMap((value) => repairedCase(kernel.spec, { ...params, [name]: value }) ?? [])
    .filter((candidate) => differingParams(params, candidate.params).join() === name);
  return (await kernel.supported(candidates)).slice(0, 1);
}

/** Cases that each differ from the one before in one param: a kernel that remembers that param gets them wrong. */
export async function historyChain(kernel: TestedKernel, start: Case): Promise<Case[]> {
  const { spec } = kernel;
  const chain = [start];
  const onTiny: Case[] = [];
  for (const [name, { kind }] of Object.entries(spec.params)) {
    const [next] = await stepFrom(kernel, chain[chain.length - 1], name);
    if (next === undefined) continue;
    chain.push(next);
    if (kind !== 'real' || !('tiny' in spec.families)) continue;
    // At 16 bits, a remembered eps shows only on tiny inputs.
    const [tiny] = await kernel.supported([repairedCase(spec, { ...next.params, input: 'tiny' }) ?? []].flat());
    if (tiny !== undefined) onTiny.push(tiny, ...(await stepFrom(kernel, tiny, name)));
  }
  return [...chain, ...onTiny];
}
