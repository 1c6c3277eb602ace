// `opdiff judge`: the report of a run, on the outputs that another machine wrote for an export.

import { NO_EVIDENCE } from '@opdiff/harness/plan/coverage';
import { type Precision, precisionFlag } from '@opdiff/harness/precision';
import { Recorder } from '@opdiff/harness/recorder';
import type { Report } from '@opdiff/harness/report';
import { flagWords, shellCommand } from '@opdiff/harness/shell';
import type { SuiteContext, SuiteSettings } from '@opdiff/harness/suite';
import { counted } from '@opdiff/harness/words';
import { groupBy } from '@opdiff/reports/overview';
import { withProductThreads } from '../models/products/pool.ts';
import { runSuites } from '../suites/run.ts';
import { checkCaseFile } from './case-file.ts';
import { declaredBackend } from './declared.ts';
import { type Manifest, readManifest } from './manifest.ts';
import { foreignOutputs } from './outputs.ts';
import { NO_VERDICT, RecordedKernel, type RecordingOptions } from './recorded-kernel.ts';
import { type Choice, restoreKernels } from './restore.ts';

const UNSEEN =
  'outputs alone do not show writes or reads past an operand (guard bands), changed inputs, offsets, or whether a repeat gives the same bits';
const NOT_RUN_AGAIN =
  'no kernel could be run again, so failures are not shrunk, and "smallest" and "fails when" speak only of the exported cases';

export interface JudgeOptions extends Choice, Pick<SuiteSettings, 'signal' | 'progress'> {
  readonly folder: string;
  readonly outputs: string;
  /** The backend's name in the report. Default: the export's. */
  readonly name?: string;
  readonly precision?: Precision;
  readonly gpu?: boolean;
}

function repeatCommandOf(options: JudgeOptions): RecordingOptions['repeatCommand'] {
  const { folder, outputs, backend, opModules, name, precision, gpu } = options;
  // A path that starts with a dash would be read as a flag.
  const paths = [folder, outputs].map((path) => path.replace(/^-/, './-'));
  const flags = { backend, 'op-module': opModules, name, precision: precision && precisionFlag(precision), gpu };
  return (cases, kernel) =>
    shellCommand(['opdiff', 'judge', ...paths, ...flagWords({ ...flags, kernel, case: cases.map(({ id }) => id) })]);
}

/** What `run` would have skipped and noted before any verdict. */
function addWhatExportLeftOut(context: SuiteContext, backend: string, manifest: Manifest, choice: Choice): void {
  const { ops = [], kernel: chosen, cases } = choice;
  const isChosen = (op: string | undefined): boolean => !cases && (ops.length === 0 || ops.includes(op ?? ''));
  for (const { name, case: id, kernel, reason, size, order = [] } of manifest.skipped) {
    if (!isChosen(name) || (chosen !== undefined && chosen !== (kernel ?? name))) continue;
    new Recorder(context, { suite: 'op', backend, kernel }).result(order, {
      name,
      case: id,
      status: 'skip',
      reason,
      size,
    });
  }
  for (const { kind, name, text } of manifest.notes) {
    // A shard that has no case of a kernel must say so in the words of the others, or a merge would drop the note.
    const shown = text.replace(NO_EVIDENCE, NO_VERDICT);
    if (isChosen(name) && chosen === undefined) context.notes.push({ kind, backend, name, text: shown });
  }
}

/** Throws a `UsageError`, before any verdict, if the export is damaged or the outputs are not for it. */
export async function judgeOutputs(options: JudgeOptions): Promise<Report> {
  const { folder, outputs, precision, signal, progress } = options;
  const manifest = await readManifest(folder);
  const { seed, level, shard } = manifest;
  const { name = manifest.name, gpu = manifest.gpu } = options;
  const foreign = await foreignOutputs(outputs, folder, manifest);
  const restored = await restoreKernels(manifest, options);
  for (const { entry } of restored.flatMap(({ cases }) => cases)) {
    progress?.(`checking ${entry.file}`);
    if (!signal?.aborted) await checkCaseFile(folder, entry, seed);
  }

  const isPlan = manifest.source === 'plan' && options.cases === undefined;
  const isNamed = manifest.source === 'named' || options.cases !== undefined;
  const recording = { folder, outputs, seed, precision, isNamed, repeatCommand: repeatCommandOf(options) };
  const kernels = restored.map((kernel) => new RecordedKernel(kernel, recording));
  const byOp = [...groupBy(kernels, (kernel) => kernel.restored.spec.name)];
  const ops = Object.fromEntries(byOp.map(([op, same]) => [op, same.map(({ declaration }) => declaration)]));
  const specs = byOp.map(([, [first]]) => first.restored.spec);
  const backends = [declaredBackend({ name, ops }, specs, gpu)];

  return runSuites({ backends, seed, level, shard, signal, progress }, async (context) => {
    const recorder = new Recorder(context, { suite: 'op', backend: name });
    recorder.note('not covered', undefined, UNSEEN);
    addWhatExportLeftOut(context, name, manifest, options);
    await withProductThreads(async () => {
      for (const kernel of kernels) await kernel.judge(context);
    });
    for (const kernel of precision && isPlan ? restored : []) {
      const text = await (await import('./unexported.ts')).describeUnexported(precision as Precision, kernel, manifest);
      if (text !== undefined) recorder.note('not covered', kernel.spec.name, text);
    }
    if (context.findings.some(({ status }) => status === 'fail')) recorder.note('info', undefined, NOT_RUN_AGAIN);
    if (foreign.length > 0) {
      const count = counted(foreign.length, 'output');
      recorder.note('info', undefined, `${outputs} also has ${count} of another export, such as ${foreign[0]}`);
    }
  });
}
