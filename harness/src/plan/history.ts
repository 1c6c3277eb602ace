import { type Case, repairedCase, switchedOn } from '../case.ts';
import { isOn, type Param, type Params, type ParamValue, switchesOf, unaskedValues } from '../params.ts';
import type { TestedKernel } from '../trial/kernel.ts';
import { changed } from './search.ts';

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

/** The same for the params that are off in `start`, each under a convention that turns it on. */
async function switchedChain(kernel: TestedKernel, start: Case): Promise<Case[]> {
  const chain: Case[] = [];
  for (const [name, param] of Object.entries(kernel.spec.params)) {
    if (isOn(param, start.params) || !kernel.meets(name)) continue;
    const last = chain.at(-1);
    const goesOn = last !== undefined && isOn(param, last.params);
    const switches = switchesOf(param).map(([key, values]) => [
      key,
      values.find((value) => kernel.takesConventions({ [key]: value })),
    ]);
    const [first] = goesOn
      ? [last]
      : await kernel.supported(changed(start, switchedOn(kernel.spec, Object.fromEntries(switches))));
    const step = first === undefined ? [] : await stepFrom(kernel, first, name);
    if (step.length > 0) chain.push(...(goesOn ? [] : [first]), ...step);
  }
  return chain;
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
  return [...chain, ...onTiny, ...(await switchedChain(kernel, start))];
}
