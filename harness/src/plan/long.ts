/** A further value of a convention often has loops of its own, so it gets a long case in each size too. */
import { type Case, conventionsOf, type SomeParams, sizeNames, workOf } from '../case.ts';
import type { Row } from '../case-maker.ts';
import type { ParamValue } from '../params.ts';
import type { TestedKernel } from '../trial/kernel.ts';

/** The second is for a size that cannot pass the first at a small cost. */
const LIMITS = [4096, 1024];
/** Values of different conventions share a case. Past this many, each size takes other values. */
const MAX_CASES_A_SIZE = 4;
const MAX_WORK = 2 ** 20;

function cheapCase(kernel: TestedKernel, row: SomeParams): Case | undefined {
  const testCase = kernel.caseOf(row);
  return testCase && workOf(testCase) <= MAX_WORK ? testCase : undefined;
}

/** The cheapest row that is past the limit in this size, and leaves every convention open. */
function longRow(kernel: TestedKernel, rows: readonly Row[], size: string, limit: number): Row | undefined {
  const conventions = Object.keys(conventionsOf(kernel.spec));
  return rows
    .filter((row) => row.level === undefined && Number(row[size]) > limit && !conventions.some((name) => name in row))
    .flatMap((row) => [cheapCase(kernel, row) ?? []].flat().map((testCase) => ({ row, work: workOf(testCase) })))
    .sort((a, b) => a.work - b.work)[0]?.row;
}

export function longCases(kernel: TestedKernel, rows: readonly Row[]): Case[] {
  return sizeNames(kernel.spec).flatMap((size, index) => {
    const [start] = LIMITS.flatMap((limit) => longRow(kernel, rows, size, limit) ?? []);
    if (start === undefined) return [];
    const open = Object.entries(kernel.conventions).map(([name, [, ...values]]) => {
      const first = (index * MAX_CASES_A_SIZE) % (values.length || 1);
      return { name, values: [...values.slice(first), ...values.slice(0, first)] };
    });
    return Array.from({ length: MAX_CASES_A_SIZE }).flatMap(() => {
      let row: SomeParams = start;
      for (const { name, values } of open) {
        const holds = (value: ParamValue): boolean =>
          cheapCase(kernel, { ...row, [name]: value })?.params[name] === value;
        const at = values.findIndex(holds);
        if (at >= 0) row = { ...row, [name]: values.splice(at, 1)[0] };
      }
      return row === start ? [] : (cheapCase(kernel, row) ?? []);
    });
  });
}
