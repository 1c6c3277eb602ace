import { isFailure } from '@opdiff/harness/recorder';
import type { Result, Suite } from '@opdiff/harness/report';
import type { GatedResult } from '../gated.ts';
import { MARK_SIGNS, type MatrixRow, matrixOf, subjectOf, tally } from '../overview.ts';
import { formatRatio } from '../words.ts';
import { DETAILS } from './details.ts';
import { html, paged, table } from './dom.ts';

const ROWS_A_PAGE = 200;
const MIN_ROWS_BESIDE_PANEL = 12;
const STEPS: Readonly<Record<string, readonly [rows: number, columns: number]>> = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
};

/** Each named kernel of an op has a row of its own, so that a failing one does not colour the others. */
function rowNameOf(result: Result): string {
  return result.suite === 'op' && result.kernel !== undefined ? `${result.name} (${result.kernel})` : subjectOf(result);
}

/** The nearest button in that direction, past empty cells. */
function neighbour(from: HTMLElement, [rows, columns]: readonly [number, number]): HTMLElement | undefined {
  const body = from.closest('tbody');
  let [row, column] = [from.closest('tr')?.sectionRowIndex ?? 0, from.closest('td')?.cellIndex ?? 0];
  for (;;) {
    [row, column] = [row + rows, column + columns];
    const cell = body?.rows[row]?.cells[column];
    const found = cell?.querySelector('button');
    if (cell === undefined || found) return found ?? undefined;
  }
}

/** A matrix of subjects by backends, and a panel for the chosen cell. It is one tab stop, and arrows move within it. */
export class Explorer {
  readonly element: HTMLElement;
  private readonly suite: Suite;
  private readonly panel = html('div', { class: 'panel card' });
  private readonly choices = new Map<HTMLElement, readonly GatedResult[]>();
  private readonly all: readonly GatedResult[];
  private chosen: HTMLElement | undefined;

  /** The filters leave `shown` of `all` the results. */
  constructor(suite: Suite, shown: readonly GatedResult[], all: readonly GatedResult[]) {
    this.suite = suite;
    this.all = all;
    const { backends, rows } = matrixOf(shown, rowNameOf);
    const body = html('tbody');
    const more = paged(body, rows, ROWS_A_PAGE, (row) => this.row(row));
    body.addEventListener('keydown', (event) => this.move(event));
    const matrix = html('div', { class: 'matrix card' }, table([suite, ...backends], body), more);
    this.element = html(
      'div',
      { class: rows.length < MIN_ROWS_BESIDE_PANEL ? 'explorer stacked' : 'explorer' },
      matrix,
      this.panel,
    );
    const cells = [...this.choices];
    const [first] = cells.find(([, results]) => results.some(isFailure)) ?? cells[0];
    this.choose(first);
  }

  private row({ name, cells }: MatrixRow): HTMLElement {
    const drawn = cells.map((results) => html('td', {}, results.length > 0 && this.cell(results)));
    return html('tr', {}, html('th', { scope: 'row' }, name), ...drawn);
  }

  private cell(results: readonly GatedResult[]): HTMLElement {
    const { mark, counts, ratio } = tally(results);
    const cell = html(
      'button',
      { type: 'button', class: `cell ${mark}`, tabindex: -1, 'aria-pressed': 'false' },
      html('span', {}, `${MARK_SIGNS[mark]} ${counts}`),
      ratio !== undefined && html('small', { title: 'worst error / radius' }, formatRatio(ratio)),
    );
    cell.addEventListener('click', () => this.choose(cell));
    this.choices.set(cell, results);
    return cell;
  }

  private move(event: KeyboardEvent): void {
    const next = this.chosen && event.key in STEPS ? neighbour(this.chosen, STEPS[event.key]) : undefined;
    if (next === undefined) return;
    event.preventDefault();
    this.choose(next);
    next.focus();
  }

  private choose(cell: HTMLElement): void {
    for (const each of [this.chosen, cell]) {
      each?.setAttribute('aria-pressed', String(each === cell));
      each?.setAttribute('tabindex', each === cell ? '0' : '-1');
    }
    this.chosen = cell;
    const results = this.choices.get(cell) ?? [];
    const [first] = results;
    // With stages filtered out, a later one would seem to diverge first.
    const isOfModel = (result: Result): boolean =>
      result.suite === 'model' && result.case === first.case && result.backend === first.backend;
    const details = DETAILS[this.suite](this.suite === 'model' ? this.all.filter(isOfModel) : results);
    this.panel.replaceChildren(
      html('h3', {}, `${rowNameOf(first)} on ${first.backend}`),
      html('div', { class: 'parts' }, ...details),
    );
  }
}
