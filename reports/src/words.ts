import type { BackendRecord, Finding, Measure, Note, WorstCase } from '@opdiff/harness/report';
import { counted, formatCount, listSome } from '@opdiff/harness/words';

/** Control characters, and the marks that reorder text or break a line. */
const INVISIBLE = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]|\p{Cs}/gu;

/** Users' text with whatever a terminal or parser would act on spelt out. Line breaks and tabs stay. */
export function visible(text: string): string {
  return text.replaceAll('\r\n', '\n').replace(INVISIBLE, (character) => {
    if (character === '\n' || character === '\t') return character;
    return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  });
}

export function clip(text: string, most: number): string {
  return text.length <= most ? text : `${text.slice(0, most - 1).replace(/\p{Cs}$/u, '')}…`;
}

export function oneLine(text: string, most = Infinity): string {
  return clip(visible(text).replace(/\s*[\n\t]\s*/g, ' '), most);
}

/** Two or three digits, and never a figure on the other side of 1 from the value, since 1 decides the verdict. */
export function formatRatio(ratio: number): string {
  if (ratio === 0) return '0';
  if (ratio === Infinity) return '∞';
  if (ratio < 0.001 || ratio >= 1000) return ratio.toExponential(1).replace('+', '');
  if (ratio > 1) return ratio < 1.01 ? '1.01' : String(Number(ratio.toPrecision(3)));
  return ratio.toFixed(ratio < 0.01 ? 3 : 2);
}

export function formatError(error: number): string {
  return error === 0 ? '0' : error.toExponential(1).replace('+', '');
}

export function describeBackend(backend: BackendRecord): string {
  const { adapter, software, subgroupSizes, kind, absent, broken, required } = backend;
  if (broken) return `broken: ${absent}`;
  if (absent !== undefined) return `absent${required ? ', and required' : ''}: ${absent}`;
  const subgroups = subgroupSizes ? `, subgroup size ${[...new Set(subgroupSizes)].join(' to ')}` : '';
  return `${adapter ?? kind ?? ''}${software ? ' (software)' : ''}${subgroups}`;
}

/** Why the absence of this backend fails a run. */
export function describeAbsence({ name, absent, broken }: Omit<BackendRecord, 'source'>): string {
  return `${name} is ${broken ? 'broken' : 'required, and absent'}: ${absent}`;
}

export function describeMeasure({ counter, count, budget, selfReported }: Measure): string {
  return `${counter} ${formatCount(count)}, budget ${formatCount(budget)}${selfReported ? ' (self-reported)' : ''}`;
}

function kernelName({ backend, kernel }: { readonly backend: string; readonly kernel?: string }): string {
  return kernel === undefined ? backend : `${backend} (${kernel})`;
}

/** `matvec on mine: …` */
export function describeNote({ name, backend, text }: Omit<Note, 'kind'>): string {
  return [[name, backend].filter(Boolean).join(' on '), text].filter(Boolean).join(': ');
}

export function findingTitle(finding: Finding): string {
  const where = `${finding.name} on ${kernelName(finding)}`;
  if (finding.suite !== 'op') return `${where}: ${listSome(finding.cases, 3)}`;
  return `${where}: ${formatCount(finding.cases.length)} of ${counted(finding.total, 'case')}`;
}

/** A case id without its op. */
export function paramsText(id: string): string {
  return id.slice(id.indexOf(':') + 1).replaceAll(',', ' ');
}

/** An op's error leaves out the elements that pass, so it may be far below that of the whole output. */
export function describeError(error: number, suite: Finding['suite']): string {
  return `relative L2 error ${formatError(error)}${suite === 'op' ? ' (wrong elements only)' : ''}`;
}

/** The reason, and the error if there is one. */
export function describeWorst({ reason, error }: WorstCase, suite: Finding['suite']): string {
  return error === undefined ? reason : `${reason}; ${describeError(error, suite)}`;
}

/** A reason that starts with a short element, such as `y[0]: `, has that as its label. */
function reasonFact(label: string, reason: string): [string, string] {
  const element = /^(?=.{1,12}: )([\w.]+\[[\d, ]*\]): (.*)$/s.exec(reason);
  return element ? [element[1], element[2]] : [label, reason];
}

function worstFacts({ worst, smallest, suite }: Finding): [string, string][] {
  if (worst === undefined) return [];
  if (worst.case === smallest) return [['worst', 'the same case']];
  return [['worst', paramsText(worst.case)], reasonFact('wrong', describeWorst(worst, suite))];
}

/** A finding as labelled lines, the same in every format. The repeat command is not among them. */
export function findingFacts(finding: Finding): [label: string, text: string][] {
  const facts: [string, string | undefined][] = [
    ['smallest', finding.suite === 'op' ? paramsText(finding.smallest) : undefined],
    ['shrunk from', finding.shrunkFrom && paramsText(finding.shrunkFrom)],
    reasonFact(finding.status === 'error' ? 'error' : 'wrong', finding.reason),
    ...worstFacts(finding),
    ['fails when', finding.failsWhen],
    ['looks like', finding.diagnosis],
    ['saved as', finding.savedAs],
  ];
  return facts.filter((fact): fact is [string, string] => Boolean(fact[1]));
}
