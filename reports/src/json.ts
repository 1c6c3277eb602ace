import type { GatedReport } from './gated.ts';

/** JSON has no NaN or infinity, and the schema allows no null: such a figure is left out. */
function finiteOnly(_key: string, value: unknown): unknown {
  return typeof value === 'number' && !Number.isFinite(value) ? undefined : value;
}

export function compactJson(value: unknown): string {
  return JSON.stringify(value, finiteOnly);
}

/** One result a line, so that the file suits grep and diff as well as a parser. */
export function renderJson(report: GatedReport): string {
  const members = Object.entries(report).flatMap(([key, value]) => {
    if (value === undefined) return [];
    const isList = Array.isArray(value) && value.length > 0;
    const text = isList ? `[\n    ${value.map(compactJson).join(',\n    ')}\n  ]` : compactJson(value);
    return [`  ${JSON.stringify(key)}: ${text}`];
  });
  return `{\n${members.join(',\n')}\n}\n`;
}
