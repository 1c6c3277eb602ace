import { type Case, conventionsOf, hasParams, paramTable, type SomeParams, sizeNames } from '../case.ts';
import type { ParamValue } from '../params.ts';
import type { Shard } from '../report.ts';
import type { TestedKernel } from '../trial/kernel.ts';
import { listSome } from '../words.ts';
import type { CasePlan } from './plan.ts';

const MAX_LISTED = 6;
export const NO_EVIDENCE = 'every case proved nothing: at the declared precision, zeros would pass too';

function valuesOfParam(cases: readonly Case[], name: string): ParamValue[] {
  const values = [...new Set(cases.map(({ params }) => params[name]))];
  return values.sort((a, b) => (typeof a === 'number' ? a - Number(b) : 0));
}

/** Each value that the kernel lists in `accepts` or `params`. */
export function declaredValues({ conventions, info, spec }: TestedKernel): SomeParams[] {
  const lists = Object.entries({ ...conventions, ...info.params }).filter(([name]) => name in paramTable(spec));
  return lists.flatMap(([name, values]) => values.map((value) => ({ [name]: value })));
}

function tooLargeText({ id }: Case): string {
  return `${id} is too large to run unless you name it with --case`;
}

/** What the kernel's `params` list, and no case has. */
export function describeUnrunValues({ kernel, units, tooLarge }: CasePlan): string[] {
  const planned = units.flat();
  const unrun = declaredValues(kernel).filter((value) => !planned.some((each) => hasParams(each, value)));
  return unrun.flatMap((value) => {
    const [[name, size]] = Object.entries(value);
    if (planned.length === 0 || kernel.info.params?.[name] === undefined) return [];
    const large = tooLarge.find((each) => hasParams(each, value));
    return `it lists ${name}=${size}, which never ran: ${large ? tooLargeText(large) : 'it refused every such case that was tried'}`;
  });
}

/** What the named cases would have tried, and no case inside the kernel's `supports` does. */
export function describeGaps(plan: CasePlan): string | undefined {
  const skipped = plan.unsupported.map(({ testCase }) => testCase);
  const run = plan.units.flat();
  if (skipped.length === 0 || run.length === 0) return undefined;
  const gaps = Object.keys(skipped[0].params).flatMap((name) => {
    const covered = valuesOfParam(run, name);
    const missed = valuesOfParam(skipped, name).filter((value) => !covered.includes(value));
    return missed.length === 0 ? [] : [`${name}=${listSome(missed, MAX_LISTED)}`];
  });
  const never = gaps.length === 0 ? '' : `; never run: ${gaps.join('; ')}`;
  return `the kernel does not support ${skipped.length} of the named cases${never}`;
}

/** What the kernel's own `accepts` lists to no effect, so that its author may believe it tested. */
export function describeIdleConventions({ spec, info }: TestedKernel): string | undefined {
  const table = paramTable(spec);
  const idle = info.ownConventions?.filter((name) => !Object.hasOwn(table, name)) ?? [];
  if (idle.length === 0) return undefined;
  const own = Object.keys(conventionsOf(spec));
  return `its accepts lists ${idle.join(', ')}, which ${spec.name} does not have, so no case tests that. The op's conventions are ${own.join(', ')}`;
}

/**
 * Why the cases that got a verdict do not make a check of the kernel. The texts hold no counts: a merge keeps those
 * that every shard gives.
 */
export function whyUnchecked(
  { kernel, units, unsupported, tooLarge }: CasePlan,
  judged: readonly Case[],
  shard?: Shard,
): string[] {
  // A block's program is no kernel of the user's: its calls are checked as their own ops.
  if (kernel.standIn !== undefined) return [];
  const planned = units.flat();
  const advice = 'Correct supports, or list the shapes that it takes under params';
  if (planned.length === 0) {
    if (unsupported.some(({ absent }) => absent)) return [];
    if (tooLarge.length > 0) return [`no case ran: ${tooLargeText(tooLarge[0])}`];
    const reasons = listSome([...new Set(unsupported.map(({ reason }) => reason))], MAX_LISTED);
    return [`no case ran, because the kernel refused all that were tried (${reasons}). ${advice}`];
  }
  const sizes = sizeNames(kernel.spec).filter((name) => kernel.meets(name));
  const isListed = (name: string): boolean => kernel.info.params?.[name] !== undefined;
  if (!sizes.every(isListed) && kernel.sizesAboveOne.size === 0) {
    return [`the kernel refused every case with a size above 1. ${advice}`];
  }
  const none = judged.length === 0 ? [NO_EVIDENCE] : [];
  if (none.length > 0 && shard === undefined) return none;
  const couldGrow = (name: string): boolean =>
    kernel.sizesAboveOne.has(name) || (kernel.info.params?.[name] ?? []).some((size) => Number(size) > 1);
  const stuck = sizes.filter((name) => couldGrow(name) && judged.every(({ params }) => Number(params[name]) <= 1));
  return [
    ...none,
    ...stuck.map((name) => `the kernel takes ${name} above 1, but no such case gave evidence. Name one with --case`),
  ];
}
