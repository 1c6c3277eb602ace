import { existsSync } from 'node:fs';
import type { Expectations } from '@opdiff/ci/gate/expectations';
import { formatExpectations } from '@opdiff/ci/gate/format';
import { exitStatusOf, gate, type JudgedReport } from '@opdiff/ci/gate/gate';
import { parseExpectations } from '@opdiff/ci/gate/parse';
import { updated } from '@opdiff/ci/gate/update';
import { UsageError } from '@opdiff/harness/errors';
import { withLock } from '@opdiff/harness/node/lock';
import { checkWritable, writeAtomically } from '@opdiff/harness/node/output';
import type { OpSpec } from '@opdiff/harness/op-spec';
import { Document } from '@opdiff/reports/document';
import type { GatedReport } from '@opdiff/reports/gated';
import { mergeReports } from '@opdiff/reports/merge';
import { readReport } from '@opdiff/reports/read';
import { counted } from '@opdiff/reports/words';
import type { Project } from '../load/project.ts';

const WHAT = 'the expectations';

export interface GateOptions {
  /** The file, in place of the config's. */
  readonly expectations?: string;
  readonly update?: boolean;
}

export interface Judgement {
  readonly report: JudgedReport;
  readonly exitStatus: number;
  /** What became of the expectations file, or what to do about it. */
  readonly message?: string;
}

export async function readAndMerge(files: readonly string[]): Promise<GatedReport> {
  const parts = [];
  for (const file of files) parts.push({ file, report: await readReport(file) });
  return mergeReports(parts);
}

async function readExpectations(file: string, specs: readonly OpSpec[]): Promise<Expectations> {
  return existsSync(file) ? parseExpectations(await Document.read(file), specs) : { file, failures: [], coverage: [] };
}

/** The gate with its file. It is opened before a run, so that a bad file costs no time. */
export class Gatekeeper {
  private readonly expectations: Expectations;
  private readonly specs: readonly OpSpec[];
  private readonly update: boolean;

  private constructor(expectations: Expectations, specs: readonly OpSpec[], update: boolean) {
    this.expectations = expectations;
    this.specs = specs;
    this.update = update;
  }

  static async open({ config, specs }: Project, { expectations, update = false }: GateOptions): Promise<Gatekeeper> {
    const file = expectations ?? config.expectations;
    if (update) await checkWritable(WHAT, file);
    if (expectations !== undefined && !update && !existsSync(file))
      throw new UsageError(`cannot read ${file}: no such file. --update creates it`);
    return new Gatekeeper(await readExpectations(file, specs), specs, update);
  }

  /** Whether errors of this op are on record, or are about to be. */
  expectsErrors(backend: string, op: string): boolean {
    const entries = this.expectations.failures.filter((entry) => entry.backend === backend && entry.op === op);
    return this.update || entries.some(({ status, flaky }) => status === 'error' || flaky);
  }

  async judge(report: GatedReport): Promise<Judgement> {
    const judged = gate(report, this.expectations, this.specs);
    const exitStatus = exitStatusOf(judged.gate);
    const { file } = this.expectations;
    const isSound = report.complete && exitStatus !== 3;
    if (this.update && isSound) return withLock(WHAT, file, () => this.record(report));
    if (this.update) return { report: judged, exitStatus, message: `${file} is left as it was.` };
    const canRecord = isSound && judged.gate.failures.some(({ kind }) => kind === 'new failure');
    return {
      report: judged,
      exitStatus,
      message: canRecord ? `If these failures are known, --update records them in ${file}.` : undefined,
    };
  }

  /** What cannot be recorded away, such as an absent backend, is a warning here and fails the next gate. */
  private async record(report: GatedReport): Promise<Judgement> {
    const { file } = this.expectations;
    // Another update, or an editor, may have changed the file during the run.
    const text = formatExpectations(updated(report, await readExpectations(file, this.specs), this.specs));
    const written = parseExpectations(Document.parse(file, text), this.specs);
    await writeAtomically(WHAT, file, text);
    const judged = gate(report, written, this.specs);
    const { failures, warnings } = judged.gate;
    return {
      report: { ...judged, gate: { passed: true, file, failures: [], warnings: [...warnings, ...failures] } },
      exitStatus: 0,
      message: `Wrote ${file}, with ${counted(written.failures.length, 'known failure')}. Review it, and commit it.`,
    };
  }
}
