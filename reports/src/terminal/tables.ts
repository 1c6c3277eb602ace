import { NOT_IMPLEMENTED } from '@opdiff/harness/device';
import { isFailure } from '@opdiff/harness/recorder';
import type { Measure, Result } from '@opdiff/harness/report';
import { listSome } from '@opdiff/harness/words';
import type { GatedReport, GatedResult } from '../gated.ts';
import {
  distinctBy,
  groupBy,
  groupsOf,
  MARK_SIGNS,
  markOf,
  matrixOf,
  ofSuite,
  type ResultMatrix,
  tally,
  tallyText,
} from '../overview.ts';
import { describeMeasure, formatError, formatRatio } from '../words.ts';
import type { Cell, Screen } from './screen.ts';

const MAX_STAGES_UNFOLDED = 60;
const MEASURE_COLUMN = 8;

function tallyCell(results: readonly GatedResult[]): Cell {
  if (results.length === 0) return { text: '' };
  const counts = tally(results);
  return { text: tallyText(counts), tone: counts.mark };
}

function matrixTable(screen: Screen, corner: string, { backends, rows }: ResultMatrix, cellOf = tallyCell): string {
  const body = rows.map(({ name, cells }) => [{ text: name }, ...cells.map((cell) => cellOf(cell))]);
  return screen.table([corner, ...backends], body);
}

/** An op that no started backend has gets no row: the lines of skips count it. */
export function opSection(screen: Screen, report: GatedReport): string[] {
  const byOp = groupsOf(ofSuite(report, 'op'), ({ name }) => name);
  const absent = report.backends.filter((backend) => backend.absent !== undefined).map(({ name }) => name);
  const isTried = ({ backend, status, reason }: Result): boolean =>
    status !== 'skip' || !(reason === NOT_IMPLEMENTED || absent.includes(backend));
  const results = byOp.filter((row) => row.some(isTried)).flat();
  if (results.length === 0) return [];
  const legend = screen.paint('dim', 'The figure after · is the worst error / radius: above 1 fails.');
  return [`${matrixTable(screen, 'op', matrixOf(results))}\n${legend}`];
}

function layerOf({ name }: Result): string | undefined {
  return /^(.*?layers\.\d+)\./.exec(name)?.[1];
}

function stageCell(results: readonly GatedResult[], firsts: readonly Result[]): Cell {
  if (results.length !== 1) return tallyCell(results);
  const [result] = results;
  const parts = [
    `${MARK_SIGNS[markOf(result)]} ${result.ratio === undefined ? result.status : formatRatio(result.ratio)}`,
    result.error !== undefined && `L2 ${formatError(result.error)}`,
    firsts.includes(result) && '← first to diverge',
  ];
  return { text: parts.filter(Boolean).join('  '), tone: markOf(result) };
}

/** A long model gets a row for each layer, but for the layers in which something first diverges. */
function stageTable(screen: Screen, model: string, results: readonly GatedResult[]): string {
  const firsts = distinctBy(results.filter(isFailure), ({ backend }) => backend);
  const unfolded = new Set([undefined, ...firsts.map(layerOf)]);
  const isShort = new Set(results.map(({ name }) => name)).size <= MAX_STAGES_UNFOLDED;
  const rowOf = (result: Result): string =>
    isShort || unfolded.has(layerOf(result)) ? result.name : `${layerOf(result)}.*`;
  return matrixTable(screen, model, matrixOf(results, rowOf), (cell) => stageCell(cell, firsts));
}

/** The only model of a run is shown stage by stage. Otherwise, and in the gate, only those with a new failure are. */
export function modelSection(screen: Screen, report: GatedReport): string[] {
  const results = ofSuite(report, 'model');
  const models = [...groupBy(results, (result) => result.case)];
  const isSolo = models.length === 1 && report.gate === undefined;
  const isNew = (result: GatedResult): boolean => isFailure(result) && result.known === undefined;
  const detailed = models.filter(([, stages]) => isSolo || stages.some(isNew));
  return [
    ...(models.length > 0 && !isSolo ? [matrixTable(screen, 'model', matrixOf(results))] : []),
    ...detailed.map(([model, stages]) => stageTable(screen, model, stages)),
  ];
}

function measureText(screen: Screen, measure: Measure): string {
  const over = measure.count > measure.budget;
  const text = [describeMeasure(measure), measure.note].filter(Boolean).join(': ');
  const sites = over && measure.sites?.length ? [`at ${listSome(measure.sites, 5)}`] : [];
  const label: Cell = over ? { text: '  over', tone: 'fail' } : { text: '  ok', tone: 'pass' };
  return screen.labelled(label, MEASURE_COLUMN, [text, ...sites].join('\n'));
}

function contractCell(results: readonly GatedResult[]): Cell {
  const measures = results.length === 1 ? (results[0].measures ?? []) : [];
  if (measures.length === 0) return tallyCell(results);
  const shown = measures.find(({ count, budget }) => count > budget) ?? measures[0];
  const more = measures.length > 1 ? ` (+${measures.length - 1})` : '';
  return { text: `${MARK_SIGNS[markOf(results[0])]} ${describeMeasure(shown)}${more}`, tone: markOf(results[0]) };
}

export function contractSection(screen: Screen, report: GatedReport): string[] {
  const results = ofSuite(report, 'contract');
  const tables = [...groupBy(results, (result) => result.case)].map(([model, ofModel]) =>
    matrixTable(screen, `contract (${model})`, matrixOf(ofModel), contractCell),
  );
  const broken = results.filter((result) => markOf(result) === 'fail' && result.measures?.length);
  const details = broken.map(({ name, backend, case: model, measures = [] }) =>
    [
      screen.paint('bold', `${name} on ${backend}: ${model}`),
      ...measures.map((measure) => measureText(screen, measure)),
    ].join('\n'),
  );
  return [...tables, ...details];
}
