import { isFailure } from '@opdiff/harness/recorder';
import { counted, formatCount } from '@opdiff/harness/words';
import type { GatedReport, GatedResult } from '../gated.ts';
import { distinct } from '../overview.ts';
import { html } from './dom.ts';

const STATUSES: readonly [label: string, test: (result: GatedResult) => boolean][] = [
  ['all', () => true],
  ['failing', isFailure],
  ['failing, not known', (result) => isFailure(result) && result.known === undefined],
  ['skipped', ({ status }) => status === 'skip'],
  ['passing', ({ status }) => status === 'pass'],
];

function select(labels: readonly string[]): HTMLSelectElement {
  return html('select', {}, ...labels.map((label) => html('option', {}, label)));
}

function searchText({ name, case: id, kernel, backend, reason, diagnosis }: GatedResult): string {
  return [name, id, kernel, backend, reason, diagnosis].join('\n').toLowerCase();
}

/** Calls `show` with the results that the controls let through: at once, and on every change. */
export function filterBar({ results }: GatedReport, show: (shown: GatedResult[]) => void): HTMLElement {
  const backends = distinct(results.map(({ backend }) => backend));
  const search = html('input', { type: 'search', placeholder: 'op, param or reason  ( / )', spellcheck: 'false' });
  const backend = select(['all', ...backends]);
  const status = select(STATUSES.map(([label]) => label));
  const count = html('output');
  let texts: string[] | undefined;

  function apply(): void {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    if (words.length > 0) texts ??= results.map(searchText);
    const wanted = backends[backend.selectedIndex - 1];
    const [, hasStatus] = STATUSES[status.selectedIndex];
    const shown = results.filter(
      (result, index) =>
        (wanted ?? result.backend) === result.backend &&
        hasStatus(result) &&
        words.every((word) => texts?.[index].includes(word)),
    );
    count.value = `${formatCount(shown.length)} of ${counted(results.length, 'result')}`;
    show(shown);
  }

  const labelled = (text: string, control: HTMLElement): HTMLElement =>
    html('label', {}, html('span', {}, text), control);
  const bar = html(
    'div',
    { class: 'filters', role: 'search' },
    labelled('Search', search),
    labelled('Backend', backend),
    labelled('Status', status),
    count,
  );
  bar.addEventListener('input', apply);
  document.addEventListener('keydown', (event) => {
    if (event.key !== '/' || event.target === search) return;
    event.preventDefault();
    search.focus();
  });
  apply();
  return bar;
}
