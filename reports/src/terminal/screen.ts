import Table from 'cli-table3';
import type { Mark } from '../overview.ts';
import { oneLine, visible } from '../words.ts';

export interface TerminalOptions {
  readonly color: boolean;
  /** In columns. Default: 120. */
  readonly width?: number;
}

export type Tone = Mark | 'bold' | 'dim';

export interface Cell {
  readonly text: string;
  readonly tone?: Tone;
}

const SGR: Readonly<Record<Tone, number>> = { pass: 32, fail: 31, error: 35, skip: 33, known: 36, bold: 1, dim: 2 };
const MIN_WIDTH = 40;
const MAX_CELL_CHARACTERS = 60;
const MAX_LINES_A_FACT = 12;
/** A border and a space on each side. */
const CELL_MARGIN = 3;

/** Breaks at spaces only, so that ids and paths stay whole. */
function wrap(line: string, width: number): string[] {
  const [first, ...words] = line.split(' ');
  const lines = [first];
  for (const word of words) {
    if (lines[lines.length - 1].length + 1 + word.length > width) lines.push(word);
    else lines[lines.length - 1] += ` ${word}`;
  }
  return lines;
}

/** Lays text out. Every method takes raw text and makes it harmless, except where it says otherwise. */
export class Screen {
  private readonly color: boolean;
  private readonly width: number;

  constructor({ color, width }: TerminalOptions) {
    this.color = color;
    this.width = Math.max(MIN_WIDTH, width || 120);
  }

  paint(tone: Tone | undefined, text: string): string {
    return this.color && tone !== undefined ? `\u001b[${SGR[tone]}m${oneLine(text)}\u001b[0m` : oneLine(text);
  }

  /** A label, and text that wraps in a column beside it. */
  labelled(label: Cell, column: number, text: string): string {
    const all = visible(text).trimEnd().split('\n');
    const hidden = all.length - MAX_LINES_A_FACT;
    const shown = hidden > 1 ? [...all.slice(0, MAX_LINES_A_FACT), `… ${hidden} more lines in the JSON report`] : all;
    const lines = shown.flatMap((line) => wrap(line, Math.max(MIN_WIDTH / 2, this.width - column)));
    const gap = ' '.repeat(Math.max(1, column - oneLine(label.text).length));
    return `${this.paint(label.tone, label.text)}${gap}${lines.join(`\n${' '.repeat(column)}`)}`.trimEnd();
  }

  /** Never wrapped: it must survive being copied. */
  command(label: string, column: number, command: string): string {
    return `${this.paint('dim', label.padEnd(column))}${oneLine(command)}`;
  }

  /** Columns that do not fit go on in a further table, under the same first column. */
  table(head: readonly string[], rows: readonly (readonly Cell[])[]): string {
    const all = [head.map((text): Cell => ({ text, tone: 'bold' })), ...rows].map((row) =>
      row.map((cell) => ({ ...cell, text: oneLine(cell.text, MAX_CELL_CHARACTERS) })),
    );
    const widths = head.map((_, column) => all.reduce((most, row) => Math.max(most, row[column].text.length), 0));
    const tables = this.columnGroups(widths).map((columns) => {
      const [top, ...body] = all.map((row) => columns.map((column) => this.paint(row[column].tone, row[column].text)));
      const table = new Table({ head: top, style: { head: [], border: [], compact: true } });
      for (const row of body) table.push(row);
      return table.toString();
    });
    return tables.join('\n');
  }

  private columnGroups(widths: readonly number[]): number[][] {
    const groups = [[0]];
    for (let column = 1; column < widths.length; column++) {
      const group = groups[groups.length - 1];
      const needed = [...group, column].reduce((sum, member) => sum + widths[member] + CELL_MARGIN, 1);
      if (needed > this.width && group.length > 1) groups.push([0, column]);
      else group.push(column);
    }
    return groups;
  }
}
