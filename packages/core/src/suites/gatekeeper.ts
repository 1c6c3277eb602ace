import { existsSync } from 'node:fs';
import type { GateExpectations } from '@opdiff/ci/gate/expectations';
import { formatExpectations } from '@opdiff/ci/gate/format';
import { exitStatusOf, gate, type JudgedReport } from '@opdiff/ci/gate/gate';
import { parseExpectations } from '@opdiff/ci/gate/parse';
import { updated } from '@opdiff/ci/gate/update';
import { saysMachineLacks, UsageError } from '@opdiff/harness/errors';
import { withLock } from '@opdiff/harness/node/lock';
import { checkWritable, writeAtomically } from '@opdiff/harness/node/output';
import type { OpSpec } from '@opdiff/harness/op-spec';
import { counted } from '@opdiff/harness/words';
import { Document } from '@opdiff/reports/document';
import type { GatedReport } from '@opdiff/reports/gated';
import { mergeReports } from '@opdiff/reports/merge';
import { readReport } from '@opdiff/reports/read';
import { BUILT_IN_BACKENDS } from '../launch/backends.ts';
import { type StartedBackend, withBackendsSpecs } from '../load/op-modules.ts';
import { isUsers } from '../load/own-specs.ts';
import type { Project } from '../load/project.ts';

export { tellGitHub, withPlainLog } from '@opdiff/ci/github';

const WHAT = 'the expectations';

export interface GateOptions {
  /** The file, in place of the config's. */
  readonly expectations?: string;
  readonly update?: boolean;
  /** In place of the config's. */
  readonly backend?: readonly string[];
}

export interface GateOutcome {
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

/** The gate with its file. It is opened before a run, so that a bad file costs no time. */
export class Gatekeeper {
  /** The files that the project has the gate read. */
  readonly inputs: readonly (string | undefined)[];
  private readonly file: string;
  private readonly update: boolean;
  /** The backends that the config or the flags name. No other module is imported, whatever a report says. */
  private readonly sources: readonly string[];
  private specs: readonly OpSpec[];
  /** The names of the backends whose ops are all among `specs`. */
  private known = BUILT_IN_BACKENDS;
  private expectations!: GateExpectations;

  private constructor({ file, config, specs }: Project, options: GateOptions) {
    this.file = options.expectations ?? config.expectations;
    this.inputs = [file, this.file, ...(config.opModules ?? [])];
    this.update = options.update ?? false;
    this.sources = options.backend ?? config.backends ?? [];
    this.specs = specs;
  }

  static async open(project: Project, options: GateOptions): Promise<Gatekeeper> {
    const gatekeeper = new Gatekeeper(project, options);
    const { file, update } = gatekeeper;
    if (update) await checkWritable(WHAT, file);
    if (options.expectations !== undefined && !update && !existsSync(file)) {
      throw new UsageError(`cannot read ${file}: no such file. --update creates it`);
    }
    await gatekeeper.read();
    return gatekeeper;
  }

  /** Takes in the ops that these backends bring, and checks the backends' entries against them. */
  async learnOps(backends: readonly StartedBackend[]): Promise<void> {
    const named = backends.filter(({ source }) => this.sources.includes(source));
    // Reports may be merged on a machine that lacks what a backend needs.
    const specs = await withBackendsSpecs(this.specs, named).catch((error) =>
      saysMachineLacks(error) ? this.specs : Promise.reject(error),
    );
    // A report may come from a module that is not named here. Its ops must not be read as built-in ones.
    const own = backends.flatMap(({ ownOps = [] }) => ownOps);
    this.specs = specs.filter((spec) => isUsers(spec) || !own.includes(spec.name));
    const isKnown = (op: string): boolean => this.specs.some(({ name }) => name === op);
    this.known = [
      ...BUILT_IN_BACKENDS,
      ...backends.filter(({ ownOps = [] }) => ownOps.every(isKnown)).map(({ name }) => name),
    ];
    await this.read();
  }

  /** Whether errors of this op are on record, or are about to be. */
  expectsErrors(backend: string, op: string): boolean {
    const entries = this.expectations.failures.filter((entry) => entry.backend === backend && entry.op === op);
    return this.update || entries.some(({ status, flaky }) => status === 'error' || flaky);
  }

  async judge(report: GatedReport): Promise<GateOutcome> {
    await this.learnOps(report.backends.filter(({ absent }) => absent === undefined));
    const judged = gate(report, this.expectations, this.specs);
    const exitStatus = exitStatusOf(judged.gate);
    const { file } = this;
    const isSound = report.complete && exitStatus !== 3;
    if (this.update && isSound) return withLock(WHAT, file, () => this.record(report));
    if (this.update) return { report: judged, exitStatus, message: `${file} is left as it was.` };
    const canRecord = isSound && judged.gate.failures.some(({ kind }) => kind === 'new failure');
    const advice = `If these failures are known, --update records them in ${file}.`;
    return { report: judged, exitStatus, message: canRecord ? advice : undefined };
  }

  private parse(document: Document): GateExpectations {
    return parseExpectations(document, this.specs, (backend) => this.known.includes(backend));
  }

  private async read(): Promise<void> {
    const { file } = this;
    this.expectations = existsSync(file) ? this.parse(await Document.read(file)) : { file, failures: [], coverage: [] };
  }

  /** What cannot be recorded away, such as an absent backend, is a warning here and fails the next gate. */
  private async record(report: GatedReport): Promise<GateOutcome> {
    const { file } = this;
    // Another update, or an editor, may have changed the file during the run.
    await this.read();
    const text = formatExpectations(updated(report, this.expectations, this.specs));
    const written = this.parse(Document.parse(file, text));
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
