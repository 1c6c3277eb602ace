import type { ElementRow } from '@opdiff/harness/report';
import { html, table } from './dom.ts';

const VERDICTS = { right: '✓', wrong: '✗', worst: '✗ worst' };

function rowOf({ element, got, expected, allowed, status }: ElementRow): HTMLElement {
  return html(
    'tr',
    { class: status === 'right' ? undefined : `fail ${status}` },
    html('th', { scope: 'row' }, element),
    ...[got, expected, allowed, VERDICTS[status]].map((text) => html('td', {}, text)),
  );
}

export function elementsFigure(rows: readonly ElementRow[]): HTMLElement {
  return html(
    'figure',
    { class: 'elements' },
    html('figcaption', {}, 'Around the worst element of the worst case'),
    table(['element', 'got', 'expected', 'allowed', 'verdict'], html('tbody', {}, ...rows.map(rowOf))),
  );
}
