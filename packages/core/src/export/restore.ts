// Turns a manifest's entries back into cases of today's specs.
import { isDeepStrictEqual } from 'node:util';
import { type Case, makeCase } from '@opdiff/harness/case';
import { parseCase } from '@opdiff/harness/case-id';
import { UsageError } from '@opdiff/harness/errors';
import type { OpSpec } from '@opdiff/harness/op-spec';
import { shellCommand } from '@opdiff/harness/shell';
import { unknownName } from '@opdiff/harness/suggest';
import { distinct } from '@opdiff/reports/overview';
import { loadSpecs, withBackendsSpecs } from '../load/op-modules.ts';
import { isUsers } from '../load/own-specs.ts';
import { type ExportedCase, type ExportedKernel, exportedOperands, type Manifest } from './manifest.ts';

/** Which of an export's cases to judge, and where users' ops are. A manifest's own paths are never run. */
export interface Choice {
  readonly ops?: readonly string[];
  readonly kernel?: string;
  readonly cases?: readonly string[];
  readonly opModules?: readonly string[];
  /** The source of a backend that brings ops. */
  readonly backend?: string;
}

export interface RestoredCase {
  readonly entry: ExportedCase;
  readonly testCase: Case;
}

export interface RestoredKernel {
  readonly declared: ExportedKernel;
  readonly spec: OpSpec;
  readonly cases: readonly RestoredCase[];
}

function otherRelease({ opdiff }: Manifest): string {
  return `Judge the folder with opdiff ${opdiff}, which exported it, or export it again`;
}

async function specOf({ op, own_op }: ExportedKernel, manifest: Manifest, own: readonly OpSpec[]): Promise<OpSpec> {
  const spec = (own_op ? own : await loadSpecs()).find(({ name }) => name === op);
  if (spec !== undefined) return spec;
  if (!own_op) throw new UsageError(`this opdiff has no op ${op}. ${otherRelease(manifest)}`);
  throw new UsageError(
    `${op} is an op of your own, and judge needs its spec as export did. Add ${shellCommand(manifest.op_flags)}`,
  );
}

async function ownSpecsFor(kernels: readonly ExportedKernel[], { opModules, backend }: Choice): Promise<OpSpec[]> {
  const ownOps = kernels.filter(({ own_op }) => own_op).map(({ op }) => op);
  const backends = backend === undefined ? [] : [{ name: backend, source: backend, ownOps }];
  return (await withBackendsSpecs(await loadSpecs(opModules), backends)).filter(isUsers);
}

/** A param that the op has gained since takes its default. */
function restoredCase(entry: ExportedCase, spec: OpSpec, manifest: Manifest): RestoredCase {
  const changed = (how: string): UsageError => {
    const wayOut = isUsers(spec) ? 'If the op has changed, export it again' : otherRelease(manifest);
    return new UsageError(`${entry.id} is not a case of ${spec.name} as it is here: ${how}. ${wayOut}`);
  };
  let testCase: Case;
  try {
    testCase = makeCase(spec, entry.params);
  } catch (error) {
    throw error instanceof UsageError ? changed(error.message) : error;
  }
  const lost = Object.keys(entry.params).find((name) => testCase.params[name] !== entry.params[name]);
  if (lost !== undefined) throw changed(`the op has no param ${lost}`);
  if (!isDeepStrictEqual(exportedOperands(testCase), entry.operands)) throw changed('its operands differ');
  return { entry, testCase };
}

function chosenKernels({ kernels, skipped }: Manifest, { ops = [], kernel, cases }: Choice): ExportedKernel[] {
  const exported = distinct([...kernels.map(({ op }) => op), ...skipped.map(({ name }) => name)]);
  const ofCases = cases?.map((id) => id.split(':')[0].trim());
  const stray = [...ops, ...(ofCases ?? [])].find((op) => !exported.includes(op));
  if (stray !== undefined) throw unknownName('op', stray, exported, 'in this export');
  const ofOps = kernels.filter(({ op }) => (ops.length === 0 || ops.includes(op)) && (ofCases?.includes(op) ?? true));
  const names = distinct(ofOps.map(({ op, name }) => name ?? op));
  if (kernel !== undefined && !names.includes(kernel)) throw unknownName('kernel', kernel, names, 'in this export');
  return ofOps.filter(({ op, name }) => kernel === undefined || (name ?? op) === kernel);
}

/** Throws a `UsageError` if a name is not in the export, or a case is not one that its op has today. */
export async function restoreKernels(manifest: Manifest, choice: Choice): Promise<RestoredKernel[]> {
  const chosen = chosenKernels(manifest, choice);
  const own = await ownSpecsFor(chosen, choice);
  const kernels: RestoredKernel[] = [];
  for (const declared of chosen) {
    const spec = await specOf(declared, manifest, own);
    const entries = manifest.cases.filter(({ op, kernel }) => op === declared.op && kernel === declared.name);
    kernels.push({ declared, spec, cases: entries.map((entry) => restoredCase(entry, spec, manifest)) });
  }
  if (choice.cases === undefined) return kernels;

  const specs = kernels.map(({ spec }) => spec);
  const ids = choice.cases.map((id) => parseCase(id, specs).id);
  const absent = ids.find((id) => !kernels.some(({ cases }) => cases.some(({ testCase }) => testCase.id === id)));
  if (absent !== undefined) throw new UsageError(`${absent} is not in this export. Export it with --case`);
  return kernels
    .map((kernel) => ({ ...kernel, cases: kernel.cases.filter(({ testCase }) => ids.includes(testCase.id)) }))
    .filter(({ cases }) => cases.length > 0);
}
