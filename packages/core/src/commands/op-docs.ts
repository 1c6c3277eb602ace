import { completeParams, paramTable } from '@opdiff/harness/case';
import { findOp } from '@opdiff/harness/case-id';
import { specificFaults } from '@opdiff/harness/diagnose/known-faults';
import type { OpSpec } from '@opdiff/harness/op-spec';
import type { Param, Params } from '@opdiff/harness/params';
import { type ProjectOptions, projectOps } from '../load/project.ts';
import { describeShapes } from './operand-shapes.ts';

const INTRODUCTION = `# Ops

Generated from the specs by \`opdiff list --all\`. \`opdiff list <op>\` prints one section.

Most of these ops are written as formulas, from which opdiff derives their references and bounds. To test an op that is
not here, [write its formula](formulas.md).

Tensors are row-major. An operand marked \`?\` is absent in some cases, and the kernel then gets \`undefined\`. A
convention keeps its first value unless the kernel [accepts](backends.md#conventions) others. A default that follows
from other sizes is shown for their defaults. Every op also has the param \`poison\` (\`huge\` or \`nan\`: what fills
memory that must not matter), the convention \`offsets\`, and the known faults that all ops share, such as an output
that is never written. [How a verdict is reached](verdicts.md) explains the radius; \`u\` is 2⁻²⁴.`;

const code = (text: unknown): string => `\`${text}\``;

/** A Markdown table with aligned columns, which reads well in a terminal too. */
function table(headings: readonly string[], rows: readonly (readonly string[])[]): string {
  const escaped = rows.map((row) => row.map((cell = '') => cell.replaceAll('|', '\\|')));
  const widths = headings.map((heading, column) =>
    column === headings.length - 1 ? 3 : Math.max(heading.length, ...escaped.map((row) => row[column].length)),
  );
  const line = (row: readonly string[]): string =>
    `| ${row.map((cell, column) => cell.padEnd(widths[column])).join(' | ')} |`;
  return [headings, widths.map((width) => '-'.repeat(width)), ...escaped].map(line).join('\n');
}

function paramRow(name: string, param: Param, defaults: Params): string[] {
  const values = 'values' in param ? `: ${param.values.map(code).join(', ')}` : '';
  const value = defaults[name];
  const shown = typeof value === 'number' ? Number(value.toPrecision(6)) : value;
  return [code(name), param.kind, code(shown), `${param.about ?? ''}${values}`];
}

function operandRows(spec: OpSpec): string[][] {
  return Object.entries(spec.operands).map(([name, { access, type, present }]) => [
    code(present === undefined ? name : `${name}?`),
    access,
    code(type),
    describeShapes(spec, name),
  ]);
}

/** A user's spec in plain JavaScript may leave out the texts that only this page shows. */
function section(spec: OpSpec): string {
  const defaults = completeParams(spec, {});
  const params = Object.keys(spec.params).map((name) => paramRow(name, paramTable(spec)[name], defaults));
  const families = Object.entries(spec.families).map(([name, { about }]) => [code(name), about]);
  const faults = specificFaults(spec).map(({ name, looksLike }) => [code(name), looksLike]);
  return [
    `## ${spec.name}`,
    ['```text', spec.formula, '```'].join('\n'),
    table(['operand', 'access', 'type', 'shape'], operandRows(spec)),
    table(['param', 'kind', 'default', 'meaning'], params),
    table(['input', 'what it holds'], families),
    `Bound: ${spec.bound ?? 'not stated'}`,
    ...(faults.length === 0 ? [] : [table(['known fault', 'looks like'], faults)]),
  ].join('\n\n');
}

/** One line for each op: its name and its operands. */
function opIndex(specs: readonly OpSpec[]): string {
  const width = Math.max(...specs.map(({ name }) => name.length));
  const lines = specs.map(({ name, operands }) => {
    const namesWithout = (unwanted: string): string =>
      Object.entries(operands)
        .filter(([, { access }]) => access !== unwanted)
        .map(([operand, { present }]) => (present === undefined ? operand : `${operand}?`))
        .join(', ');
    return `${name.padEnd(width)}  (${namesWithout('write')}) → ${namesWithout('read')}\n`;
  });
  return lines.join('');
}

/** The sections of these ops. With no name: the index, or under `all` the text of docs/ops.md. */
export async function listOps(names: readonly string[], options: ProjectOptions, all = false): Promise<string> {
  const specs = await projectOps(options);
  if (names.length > 0) return `${names.map((name) => section(findOp(name, specs))).join('\n\n')}\n`;
  return all ? `${[INTRODUCTION, ...specs.map(section)].join('\n\n')}\n` : opIndex(specs);
}
