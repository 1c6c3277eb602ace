import { type Case, repairedCase } from '../case.ts';
import type { Param, Params, ParamValue } from '../params.ts';
import type { TestedKernel } from '../trial/kernel.ts';

function otherValues(param: Param, value: ParamValue): ParamValue[] {
  if (param.kind === 'convention') return [];
  if ('values' in param) return param.values.filter((other) => other !== value);
  // The furthest first: a remembered value should make a large difference.
  if (param.kind === 'real')
    return param.draws.toSorted((a, b) => Math.abs(b - Number(value)) - Math.abs(a - Number(value)));
  const size = Number(value);
  return [size + 1, size - 1, size + 2, 2 * size, Math.floor(size / 2)];
}

export function differingParams(a: Params, b: Params): string[] {
  return Object.keys(a).filter((name) => a[name] !== b[name]);
}

/** Cases that each differ from the one before in one param: a kernel that remembers that param gets them wrong. */
export async function historyChain(kernel: TestedKernel, start: Case): Promise<Case[]> {
  const chain = [start];
  for (const [name, param] of Object.entries(kernel.spec.params)) {
    const { params } = chain[chain.length - 1];
    const candidates = otherValues(param, params[name])
      .flatMap((value) => repairedCase(kernel.spec, { ...params, [name]: value }) ?? [])
      .filter((candidate) => differingParams(params, candidate.params).join() === name);
    chain.push(...(await kernel.supported(candidates)).slice(0, 1));
  }
  return chain;
}
