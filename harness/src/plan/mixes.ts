/** All of a kernel's conventions at once. The cases for pairs are small, and miss what shows only past a tile or a split. */
import { type Case, repairedCase } from '../case.ts';
import type { Row } from '../case-maker.ts';
import { mapRecord, spread } from '../helpers.ts';
import type { TestedKernel } from '../trial/kernel.ts';

/** A convention with several further values gives the row at most `count` of them, and other ones to the next row. */
function casesOf(kernel: TestedKernel, row: Row, count: number, turn: number): Case[] {
  const further = mapRecord(kernel.conventions, (values) =>
    spread(values.slice(values.length > 1 ? 1 : 0), count, turn),
  );
  const length = Math.max(0, ...Object.values(further).map((values) => values.length));
  return Array.from({ length }, (_, index) => mapRecord(further, (values) => values[index % values.length])).flatMap(
    (conventions) => repairedCase(kernel.spec, { ...conventions, ...row }) ?? [],
  );
}

export function mixedCases(kernel: TestedKernel, count: number): Case[] {
  return (kernel.spec.mixedCases ?? [])
    .flatMap((row, turn) => casesOf(kernel, row, count, turn))
    .filter(({ params }) => kernel.takesConventions(params));
}
