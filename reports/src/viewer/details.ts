import { describePrecision } from '@opdiff/harness/precision';
import { isFailure } from '@opdiff/harness/recorder';
import type { Measure, Result, Suite } from '@opdiff/harness/report';
import type { GatedResult } from '../gated.ts';
import { markOf } from '../overview.ts';
import { describeError, describeMeasure, formatRatio, paramsText } from '../words.ts';
import { chartFigure, decadesOf, type Point, type Tick } from './chart.ts';
import { badge, type Child, copyable, html, paged, table } from './dom.ts';

const ROWS_A_PAGE = 50;
const MAX_LAYER_TICKS = 12;

/** A failure with no finite ratio is off the top of a chart. */
function plottedRatio(result: Result): number | undefined {
  return result.ratio ?? (isFailure(result) ? Infinity : undefined);
}

function resultRow(result: GatedResult, title: string, isFirst: boolean): HTMLElement {
  const { kernel, precision, reason, known, repeat } = result;
  const ratio = result.suite === 'contract' ? undefined : plottedRatio(result);
  const remarks = [
    kernel && `kernel ${kernel}`,
    precision && `precision ${describePrecision(precision)}`,
    result.error !== undefined && describeError(result.error, result.suite),
    reason,
    known && `known: ${known}`,
  ].filter(Boolean);
  const about = html(
    'td',
    {},
    html('code', {}, title),
    isFirst && html('strong', { class: 'fail' }, ' ← first to diverge'),
    remarks.length > 0 && html('div', { class: 'remark' }, remarks.join(' · ')),
    repeat && html('details', {}, html('summary', {}, 'repeat'), copyable(repeat)),
  );
  return html(
    'tr',
    {},
    html('td', {}, badge(markOf(result))),
    about,
    html('td', { class: 'figure' }, ratio === undefined ? '' : formatRatio(ratio)),
  );
}

function resultList(
  noun: string,
  results: readonly GatedResult[],
  row: (result: GatedResult) => HTMLElement,
): HTMLElement {
  const body = html('tbody');
  const more = paged(body, results, ROWS_A_PAGE, row);
  const scrolling = { class: 'results', tabindex: 0, role: 'group', 'aria-label': `${noun} by ${noun}` };
  return html(
    'div',
    scrolling,
    table(['status', noun, ...(results[0]?.suite === 'contract' ? [] : ['ratio'])], body),
    more,
  );
}

function opDetails(results: readonly GatedResult[]): Child[] {
  const plotted = results.filter((result) => result.size && plottedRatio(result) !== undefined);
  const sizes = decadesOf(plotted.map(({ size = 1 }) => size));
  const points = plotted.map(
    (result): Point => ({
      across: sizes.place(result.size ?? 1),
      value: plottedRatio(result) ?? 0,
      fails: isFailure(result),
    }),
  );
  const severity = (result: Result): number => Math.min(plottedRatio(result) ?? -1, Number.MAX_VALUE);
  return [
    points.length > 0 &&
      chartFigure({
        caption: 'Error / radius against size',
        points,
        ticks: sizes.ticks,
        axisName: 'elements in all operands',
        bounded: true,
      }),
    resultList(
      'case',
      results.toSorted((a, b) => severity(b) - severity(a)),
      (result) => resultRow(result, paramsText(result.case), false),
    ),
  ];
}

function layerTicks(stages: readonly Result[], place: (index: number) => number): Tick[] {
  const layers = stages.map(({ name }) => /^layers\.(\d+)\./.exec(name)?.[1]);
  const starts = layers.flatMap((layer, index) =>
    layer === undefined || layers.indexOf(layer) < index ? [] : [{ across: place(index), label: layer }],
  );
  return starts.filter((_, index) => index % Math.ceil(starts.length / MAX_LAYER_TICKS) === 0);
}

function modelDetails(stages: readonly GatedResult[]): Child[] {
  const place = (index: number): number => index / Math.max(1, stages.length - 1);
  const first = stages.findIndex(isFailure);
  const flag = first < 0 ? undefined : { across: place(first), label: `first to diverge: ${stages[first].name}` };
  const chart = (caption: string, bounded: boolean, read: (stage: Result) => number | undefined): Child => {
    const points = stages.flatMap((stage, index) => {
      const value = read(stage);
      return value === undefined ? [] : [{ across: place(index), value, fails: isFailure(stage) }];
    });
    const axis = { ticks: layerTicks(stages, place), axisName: 'stages in order of execution, by layer' };
    return points.length > 0 && chartFigure({ caption, points, bounded, flag, joined: true, ...axis });
  };
  return [
    chart('Error / radius, stage by stage', true, plottedRatio),
    chart('Relative L2 error, stage by stage', false, ({ error }) => error),
    resultList('stage', stages, (stage) => resultRow(stage, stage.name, stage === stages[first])),
  ];
}

/** A bar for the count, with a notch at the budget. */
function measureBar(measure: Measure): HTMLElement {
  const { count, budget, sites = [], note } = measure;
  const percent = (value: number): string => `${(100 * value) / Math.max(count, budget, 1)}%`;
  const mark = count > budget ? 'fail' : 'pass';
  return html(
    'div',
    { class: 'measure' },
    html('div', {}, badge(mark, mark === 'fail' ? 'over budget' : 'within budget'), ` ${describeMeasure(measure)}`),
    html(
      'div',
      { class: 'bar', 'aria-hidden': 'true' },
      html('i', { class: mark, style: `width: ${percent(count)}` }),
      html('b', { style: `left: ${percent(budget)}` }),
    ),
    note && html('div', { class: 'remark' }, note),
    ...sites.map((site) => html('div', { class: 'remark' }, 'at ', html('code', {}, site))),
  );
}

function contractDetails(results: readonly GatedResult[]): Child[] {
  return [
    resultList('model', results, (result) => {
      const row = resultRow(result, result.case, false);
      row.children[1].append(...(result.measures ?? []).map(measureBar));
      return row;
    }),
  ];
}

/** What the panel beside a matrix shows for one of its cells. */
export const DETAILS: Readonly<Record<Suite, (results: readonly GatedResult[]) => Child[]>> = {
  op: opDetails,
  model: modelDetails,
  contract: contractDetails,
};
