// One kernel's outputs from another machine, judged and diagnosed by the loop that `run` uses.
import type { KernelContext, KernelObject } from '@opdiff/backends/module';
import { type Case, caseId, sizeNames } from '@opdiff/harness/case';
import { isOutOfRange } from '@opdiff/harness/conventions';
import { NOT_IMPLEMENTED } from '@opdiff/harness/device';
import type { Precision } from '@opdiff/harness/precision';
import { KernelRun } from '@opdiff/harness/run/kernel-run';
import type { Recording } from '@opdiff/harness/run/options';
import type { SuiteContext } from '@opdiff/harness/suite';
import { CaseStore } from '@opdiff/harness/trial/case-store';
import { findGuardDamage } from '@opdiff/harness/trial/damage';
import { type DrawnCase, drawCase } from '@opdiff/harness/trial/draw';
import type { Execution } from '@opdiff/harness/trial/execute';
import { TestedKernel } from '@opdiff/harness/trial/kernel';
import { unpack } from '@opdiff/harness/trial/memory';
import { type TrialResult, verdictOn } from '@opdiff/harness/trial/trial';
import { counted } from '@opdiff/harness/words';
import { readCaseFile } from './case-file.ts';
import { runsElsewhere } from './declared.ts';
import type { ExportedCase } from './manifest.ts';
import { readOutput } from './outputs.ts';
import type { RestoredKernel } from './restore.ts';

export const NO_VERDICT = `no case got a verdict: each was skipped, or proved nothing. If the machine lacks the op, judge the others alone, or skip it with the reason "${NOT_IMPLEMENTED}"`;
const ONLY_SIZE_ONE =
  'no case with a size above 1 got a verdict. Export the shapes that the kernel takes, with --params';

export interface RecordingOptions {
  readonly folder: string;
  readonly outputs: string;
  readonly seed: number;
  /** In place of the one that each case was exported with. */
  readonly precision?: Precision;
  /** The user named the cases, so they need not make a check of the kernel. */
  readonly isNamed: boolean;
  repeatCommand(cases: readonly Case[], kernel: string | undefined): string;
}

/** An optional output that was left out stays as it started, as when a kernel leaves it alone. */
function executionOf(drawn: DrawnCase, written: ReadonlyMap<string, Uint8Array>): Execution {
  const images = drawn.outputs.map((operand) => {
    const image = operand.image.slice();
    image.set(written.get(operand.name) ?? [], operand.offset);
    return { operand, image };
  });
  return {
    outputs: Object.fromEntries(images.map(({ operand, image }) => [operand.name, unpack(operand, image)])),
    damage: images.flatMap(({ operand, image }) => findGuardDamage(operand, image)),
  };
}

export class RecordedKernel implements Recording {
  readonly restored: RestoredKernel;
  private readonly options: RecordingOptions;
  /** By id, the cases that it has been given so far. Diagnosis can look at no others. */
  private readonly entries = new Map<string, ExportedCase>();
  /** The cases whose files hold other bytes than their ids give today. */
  private readonly differing = new Map<string, DrawnCase>();

  constructor(restored: RestoredKernel, options: RecordingOptions) {
    this.restored = restored;
    this.options = options;
  }

  /** The kernel as a backend module would have it. */
  get declaration(): KernelObject<unknown, KernelContext> {
    const { spec, declared } = this.restored;
    return {
      name: declared.name,
      run: runsElsewhere,
      supports: (params) => this.entries.has(caseId(spec, params)) || 'it has no output',
      precision: (params) => this.options.precision ?? this.entries.get(caseId(spec, params))?.precision ?? {},
    };
  }

  async trial(kernel: TestedKernel, drawn: DrawnCase, precision: Precision): Promise<TrialResult> {
    const output = await readOutput(
      this.options.outputs,
      this.entries.get(drawn.id) as ExportedCase,
      this.options.seed,
    );
    if (!('bytes' in output))
      return { status: 'error', symptom: 'threw', reason: 'error' in output ? output.error : output.skip };
    return verdictOn(kernel, drawn, [executionOf(drawn, output.bytes)], kernel.arithmetic(drawn, precision), {});
  }

  repeatCommand(cases: readonly Case[]): string {
    return this.options.repeatCommand(cases, this.restored.declared.name);
  }

  /** Adds its results, findings and notes to the context, whose one session has its `declaration`. */
  async judge(context: SuiteContext): Promise<void> {
    const { spec, declared, cases } = this.restored;
    const { folder, outputs, seed, precision, isNamed } = this.options;
    const info = { op: spec.name, name: declared.name, accepts: {}, acceptsAll: true };
    const store = new CaseStore(seed, (testCase) => this.differing.get(testCase.id) ?? drawCase(testCase, seed));
    const suite = {
      specs: [spec],
      recording: this,
      cases: isNamed ? cases.map(({ testCase }) => testCase) : undefined,
    };
    const run = new KernelRun(new TestedKernel(context.sessions[0], spec, info), context, suite, store);
    const skips: string[] = [];
    for (const { entry, testCase } of cases) {
      if (context.signal?.aborted) return;
      const output = await readOutput(outputs, entry, seed);
      const isTooWide = !isNamed && precision !== undefined && isOutOfRange(testCase, precision);
      const skip = 'skip' in output ? output.skip : isTooWide && 'its inputs are past the range of the declared f16';
      if (skip) {
        skips.push(skip);
        run.skip(testCase, entry.order, skip);
        continue;
      }
      const { drawn, differs } = await readCaseFile(folder, entry, testCase, seed);
      if (differs) this.differing.set(testCase.id, drawn);
      this.entries.set(testCase.id, entry);
      await run.run(drawn, entry.order);
    }
    await run.conclude();
    const unchecked = isNamed ? [] : this.whyUnchecked(run.judged, skips, context.shard !== undefined);
    for (const text of unchecked) run.note('unchecked', text);
    if (this.differing.size > 0) {
      const count = counted(this.differing.size, 'case');
      run.note(
        'info',
        `the inputs of ${count} differ from those that opdiff draws now, so the files' inputs were used`,
      );
    }
    this.differing.clear();
  }

  /** A merge keeps only the texts that every shard gives, so they hold no counts, and a shard gives all that hold. */
  private whyUnchecked(judged: readonly Case[], skips: readonly string[], isShard: boolean): string[] {
    const { spec, cases } = this.restored;
    if (skips.length === cases.length && skips.every((reason) => reason === NOT_IMPLEMENTED)) return [];
    const none = judged.length === 0 ? [NO_VERDICT] : [];
    const isAboveOne = ({ params }: Case): boolean => sizeNames(spec).some((name) => Number(params[name]) > 1);
    const isStuck = !judged.some(isAboveOne) && cases.some(({ testCase }) => isAboveOne(testCase));
    return isStuck && (isShard || none.length === 0) ? [...none, ONLY_SIZE_ONE] : none;
  }
}
