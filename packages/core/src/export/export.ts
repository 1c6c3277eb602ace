// `opdiff export`: plans a run's cases as `run` does, and writes them instead of running them.
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { type Backend, isGpu } from '@opdiff/harness/device';
import { byteLength, elementCount } from '@opdiff/harness/dtype';
import { BackendAbsent, UsageError } from '@opdiff/harness/errors';
import { compareOrder, type Note, type Report } from '@opdiff/harness/report';
import { runOpSuite } from '@opdiff/harness/run/op-suite';
import type { PlannedCase } from '@opdiff/harness/run/options';
import { type Flags, flagWords } from '@opdiff/harness/shell';
import type { SuiteSettings } from '@opdiff/harness/suite';
import type { TestedKernel } from '@opdiff/harness/trial/kernel';
import { counted, listSome } from '@opdiff/harness/words';
import { distinct, distinctBy, skipGroups } from '@opdiff/reports/overview';
import { describeAbsence, describeNote } from '@opdiff/reports/words';
import { isUsers } from '../load/own-specs.ts';
import { type OpOptions, opSuiteOptions, selection } from '../suites/ops.ts';
import { runSuites } from '../suites/run.ts';
import { writeCaseFile } from './case-file.ts';
import { type Declared, plainBackend } from './declared.ts';
import { earlierExport, writeFolder } from './folder.ts';
import {
  EXPORT_FORMAT,
  EXPORT_VERSION,
  type ExportedCase,
  type ExportedKernel,
  exportedOperands,
  MANIFEST,
  type Manifest,
  storedShape,
} from './manifest.ts';

const DEFAULT_MAX_SIZE = 2 * 2 ** 30;
/** About what a case's header and its line of the manifest take. */
const OVERHEAD_BYTES = 1536;
const MAX_NAMES = 4;
const MAX_REASONS = 8;
const STAND_IN = 'the backend has no kernel for the whole block, and a program of several calls cannot be exported';

export interface ExportOptions extends Pick<SuiteSettings, 'seed' | 'level' | 'shard' | 'signal' | 'progress'> {
  readonly folder: string;
  readonly ops: OpOptions;
  /** Whose declarations plan the cases. Without one, `declared` does. */
  readonly backend?: Backend;
  readonly declared: Declared;
  /** The flags that may have brought users' ops. */
  readonly opFlags: Flags;
  readonly maxSize?: number;
}

function sizeText(bytes: number): string {
  const power = Math.min(Math.max(Math.floor(Math.log2(bytes) / 10), 1), 4);
  return `${Number((bytes / 1024 ** power).toPrecision(3))} ${' KMGT'[power]}iB`;
}

function checkTotalSize(planned: readonly PlannedCase[], maxSize: number): void {
  const bytes = planned
    .flatMap(({ testCase }) => distinctBy(exportedOperands(testCase), ({ tensor }) => tensor))
    .reduce((total, operand) => total + byteLength(operand.dtype, elementCount(storedShape(operand))), 0);
  const total = bytes + OVERHEAD_BYTES * planned.length;
  if (total <= maxSize) return;
  throw new UsageError(
    `${counted(planned.length, 'case')} would take ${sizeText(total)}, over the limit of ${sizeText(maxSize)}. Name fewer ops, use --level quick or --shard, or raise --max-size`,
  );
}

function backendOf({ backend, declared, ops }: ExportOptions): Backend {
  if (backend !== undefined) return backend;
  const { specs, cases } = selection(ops);
  const wanted = specs.filter((spec) => cases?.some((testCase) => testCase.spec === spec) ?? true);
  return plainBackend(wanted, declared, cases !== undefined);
}

/** The report has what `run` would skip or note before any verdict. */
async function plan(options: ExportOptions): Promise<{ planned: PlannedCase[]; report: Report }> {
  const { seed, level, shard, signal } = options;
  const planned: PlannedCase[] = [];
  // The notes that are added after the suite are about the backend as it runs here.
  const notes: Note[] = [];
  const report = await runSuites({ seed, level, shard, signal, backends: [backendOf(options)] }, async (context) => {
    if (context.absent.length > 0) return;
    const onPlanned = (each: PlannedCase): void => {
      const { kernel, testCase, order } = each;
      if (kernel.standIn === undefined) return void planned.push(each);
      const subject = { suite: 'op', name: kernel.spec.name, case: testCase.id, backend: kernel.backend } as const;
      context.results.push({ ...subject, status: 'skip', reason: STAND_IN, order: [0, ...order] });
    };
    await runOpSuite(context, { ...(await opSuiteOptions(options.ops, context)), onPlanned });
    notes.push(...context.notes);
  });
  const [record] = report.backends;
  if (record.absent !== undefined) throw new BackendAbsent(describeAbsence(record));
  return { planned: planned.sort(compareOrder), report: { ...report, notes } };
}

function exportedKernel({ spec, info, conventions }: TestedKernel): ExportedKernel {
  return {
    op: spec.name,
    name: info.name,
    own_op: isUsers(spec) || undefined,
    accepts: conventions,
    params: info.params,
  };
}

function manifestOf(options: ExportOptions, report: Report, kernels: TestedKernel[], cases: ExportedCase[]): Manifest {
  const { versions, seed, level, shard, backends, results, notes } = report;
  const { cases: named, from } = options.ops;
  return {
    format: EXPORT_FORMAT,
    version: EXPORT_VERSION,
    opdiff: versions.opdiff,
    seed,
    level,
    shard,
    source: named ? 'named' : from === undefined ? 'plan' : 'model',
    name: backends[0].name,
    gpu: kernels.some(({ session }) => isGpu(session.info)),
    op_flags: kernels.some(({ spec }) => isUsers(spec)) ? flagWords(options.opFlags) : [],
    kernels: kernels.map(exportedKernel),
    count: cases.length,
    cases,
    // A result's order starts with its suite's, which `judge` puts back.
    skipped: results.map(({ suite: _suite, backend: _backend, status: _status, order, ...skip }) => ({
      ...skip,
      order: order?.slice(1),
    })),
    notes: notes.map(({ backend: _backend, ...note }) => note),
  };
}

function leftOut(report: Report): string[] {
  const skips = skipGroups(report).map(
    ({ count, reason, subjects }) => `Not exported, ${count}: ${reason} (${listSome(subjects, MAX_NAMES)})`,
  );
  const more = skips.length > MAX_REASONS ? [`… and ${counted(skips.length - MAX_REASONS, 'more reason')}`] : [];
  const unchecked = report.shard ? [] : report.notes.filter(({ kind }) => kind === 'unchecked');
  return [...skips.slice(0, MAX_REASONS), ...more, ...unchecked.map((note) => `Unchecked: ${describeNote(note)}`)];
}

/** Writes the folder, and gives the lines that say what it holds. */
export async function exportCases(options: ExportOptions): Promise<string[]> {
  const { folder, signal, maxSize = DEFAULT_MAX_SIZE } = options;
  const checkInterrupt = (): void => {
    if (signal?.aborted) throw new UsageError('interrupted, so nothing was exported');
  };
  const earlier = await earlierExport(folder);
  options.progress?.('planning');
  const { planned, report } = await plan(options);
  checkInterrupt();
  // A shard may be empty, and the merged report still needs it.
  if (planned.length === 0 && report.shard === undefined)
    throw new UsageError(`there is no case to export. ${leftOut(report).join('. ')}`);
  checkTotalSize(planned, maxSize);

  const cases: ExportedCase[] = [];
  const digits = Math.max(4, String(planned.length).length);
  await writeFolder(folder, earlier, async (draft) => {
    for (const [index, each] of planned.entries()) {
      options.progress?.(`writing ${each.testCase.id}`);
      cases.push(await writeCaseFile(draft, String(index + 1).padStart(digits, '0'), each, report.seed));
      checkInterrupt();
    }
    return manifestOf(options, report, distinct(planned.map(({ kernel }) => kernel)), cases);
  });
  const files = [MANIFEST, ...cases.map(({ file }) => file)];
  const size = sizeText(files.reduce((total, file) => total + statSync(join(folder, file)).size, 0));
  const what = `${counted(cases.length, 'case')} of ${counted(distinct(cases.map(({ op }) => op)).length, 'op')}`;
  return [...leftOut(report), `Wrote ${what} to ${folder}: ${size} (seed ${report.seed}, level ${report.level})`];
}
