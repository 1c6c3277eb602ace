import { completeParams, switchedOn } from '@opdiff/harness/case';
import { findOps } from '@opdiff/harness/case-id';
import { specificFaults } from '@opdiff/harness/diagnose/known-faults';
import type { OpSpec } from '@opdiff/harness/op-spec';
import { describeSwitches, type Param } from '@opdiff/harness/params';
import { scaleOperandsOf } from '@opdiff/harness/quant/scale-operands';
import { type ProjectOptions, projectOps } from '../load/project.ts';
import { describeShapes } from './operand-shapes.ts';
import { scaledFormatRows } from './scaled-formats.ts';

/** Fewer rows than this are simply said again. */
const MIN_SHARED_ROWS = 5;

export const code = (text: unknown): string => `\`${text}\``;

/** A Markdown table with aligned columns, which reads well in a terminal too. */
export function table(headings: readonly string[], rows: readonly (readonly string[])[]): string {
  const escaped = rows.map((row) => row.map((cell = '') => cell.replaceAll('|', '\\|')));
  const widths = headings.map((heading, column) =>
    column === headings.length - 1 ? 3 : Math.max(heading.length, ...escaped.map((row) => row[column].length)),
  );
  const line = (row: readonly string[]): string =>
    `| ${row.map((cell, column) => cell.padEnd(widths[column])).join(' | ')} |`;
  return [headings, widths.map((width) => '-'.repeat(width)), ...escaped].map(line).join('\n');
}

function paramRow(spec: OpSpec, name: string, param: Param): string[] {
  const isList = 'values' in param && typeof param.values[0] !== 'boolean';
  const values = isList ? `: ${param.values.map(code).join(', ')}` : '';
  const count = 'values' in param ? (param.unasked ?? 1) : 1;
  const unasked = count > 1 ? `. A kernel that lists none gets the first ${count}` : '';
  const when = param.when ? `. Only with ${code(describeSwitches(param))}` : '';
  const value = completeParams(spec, switchedOn(spec, { [name]: undefined }))[name];
  const shown = typeof value === 'number' ? Number(value.toPrecision(6)) : value;
  return [code(name), param.kind, code(shown), `${param.about ?? ''}${values}${unasked}${when}`];
}

function operandRows(spec: OpSpec): string[][] {
  return Object.entries(spec.operands).map(([name, { access, type, present }]) => [
    code(present === undefined ? name : `${name}?`),
    access,
    code(type),
    describeShapes(spec, name),
  ]);
}

type Rows = readonly (readonly string[])[];

const familyRows = ({ families }: OpSpec): Rows =>
  Object.entries(families).map(([name, { about }]) => [code(name), about]);
const faultRows = (spec: OpSpec): Rows => specificFaults(spec).map(({ name, looksLike }) => [code(name), looksLike]);

/** A table of named rows. Those that an earlier op of the page has explained are only named. */
function namedRows(
  headings: string[],
  rowsOf: (spec: OpSpec) => Rows,
  spec: OpSpec,
  earlier: readonly OpSpec[],
): string[] {
  const rows = rowsOf(spec);
  const overlaps = earlier.map((other) => {
    const explained = new Set(rowsOf(other).map(String));
    return { name: other.name, shared: rows.filter((row) => explained.has(String(row))) };
  });
  const [best] = overlaps
    .filter(({ shared }) => shared.length >= MIN_SHARED_ROWS)
    .sort((a, b) => b.shared.length - a.shared.length);
  const own = rows.filter((row) => !best?.shared.includes(row));
  const named = best?.shared.map(([name]) => name).join(', ');
  return [
    ...(own.length === 0 ? [] : [table(headings, own)]),
    ...(best ? [`It shares these ${headings[0]}s with [${best.name}](#${best.name}): ${named}.`] : []),
  ];
}

/** A user's spec in plain JavaScript may leave out the texts that only this page shows. */
export function section(spec: OpSpec, earlier: readonly OpSpec[] = []): string {
  const params = Object.entries(spec.params).map(([name, param]) => paramRow(spec, name, param));
  return [
    `## ${spec.name}`,
    ['```text', spec.formula, '```'].join('\n'),
    table(['operand', 'access', 'type', 'shape'], operandRows(spec)),
    table(['param', 'kind', 'default', 'meaning'], params),
    ...namedRows(['scaled format', 'an element is'], scaledFormatRows, spec, earlier),
    ...namedRows(['input', 'what it holds'], familyRows, spec, earlier),
    `Bound: ${spec.bound ?? 'not stated'}`,
    ...namedRows(['known fault', 'looks like'], faultRows, spec, earlier),
  ].join('\n\n');
}

/** One line for each op: its name and its operands, less the scales that come with a format. */
function opIndex(specs: readonly OpSpec[]): string {
  const width = Math.max(...specs.map(({ name }) => name.length));
  const lines = specs.map(({ name, operands, params }) => {
    const scales = scaleOperandsOf(operands, params);
    const namesWithout = (unwanted: string): string =>
      Object.entries(operands)
        .filter(([operand, { access }]) => access !== unwanted && !Object.hasOwn(scales, operand))
        .map(([operand, { present }]) => (present === undefined ? operand : `${operand}?`))
        .join(', ');
    return `${name.padEnd(width)}  (${namesWithout('write')}) → ${namesWithout('read')}\n`;
  });
  return lines.join('');
}

/** The sections of these ops. With no name: the index, or under `all` every section. */
export async function listOps(names: readonly string[], options: ProjectOptions, all = false): Promise<string> {
  const specs = await projectOps(options);
  if (names.length === 0 && !all) return opIndex(specs);
  return `${findOps(names, specs)
    .map((spec) => section(spec))
    .join('\n\n')}\n`;
}
