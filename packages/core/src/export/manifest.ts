// An export's manifest.json, as schemas/export.schema.json describes it.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { completePrecision } from '@opdiff/backends/kernel-table';
import { type Case, operandsOf } from '@opdiff/harness/case';
import { overwrittenBy } from '@opdiff/harness/conventions';
import type { Accepts } from '@opdiff/harness/device';
import type { DType } from '@opdiff/harness/dtype';
import { UsageError } from '@opdiff/harness/errors';
import type { Access } from '@opdiff/harness/operand';
import type { Params } from '@opdiff/harness/params';
import type { Precision } from '@opdiff/harness/precision';
import type { Level, Note, Result, Shard } from '@opdiff/harness/report';
import { rowStrideOf } from '@opdiff/harness/trial/memory';
import { shown } from '@opdiff/harness/validate';
import { Document } from '@opdiff/reports/document';
import schema from '../../../../schemas/export.schema.json' with { type: 'json' };

export const MANIFEST = 'manifest.json';
export const EXPORT_FORMAT = 'opdiff-export';
export const EXPORT_VERSION = 1;

export interface ExportedOperand {
  readonly name: string;
  readonly access: Access;
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly row_stride?: number;
  /** The tensor of the case's file that has its bytes before the call. */
  readonly tensor: string;
  /** An output that a kernel may leave out. */
  readonly optional?: boolean;
}

export interface ExportedCase {
  readonly id: string;
  readonly file: string;
  readonly sha256: string;
  readonly op: string;
  readonly kernel?: string;
  readonly params: Params;
  readonly operands: readonly ExportedOperand[];
  readonly outputs: readonly string[];
  readonly precision: Precision;
  readonly order: number[];
}

/** The declarations that a kernel's cases were planned for. */
export interface ExportedKernel {
  readonly op: string;
  readonly name?: string;
  /** The op is a user's, even if it has a built-in op's name. */
  readonly own_op?: boolean;
  readonly accepts: Accepts;
  readonly params?: Accepts;
}

export interface Manifest {
  readonly format: typeof EXPORT_FORMAT;
  readonly version: typeof EXPORT_VERSION;
  /** The release that wrote it. */
  readonly opdiff: string;
  readonly seed: number;
  readonly level: Level;
  readonly shard?: Shard;
  /** Where the cases come from: each op's own plan, `--case` or `--from`. */
  readonly source: 'plan' | 'named' | 'model';
  readonly name: string;
  readonly gpu: boolean;
  /** The flags that brought users' ops. They are shown, and never run. */
  readonly op_flags: readonly string[];
  readonly kernels: readonly ExportedKernel[];
  readonly count: number;
  readonly cases: readonly ExportedCase[];
  readonly skipped: readonly Pick<Result, 'name' | 'case' | 'kernel' | 'reason' | 'size' | 'order'>[];
  readonly notes: readonly Omit<Note, 'backend'>[];
}

export function exportedOperands({ spec, params }: Case): ExportedOperand[] {
  const operands = operandsOf(spec, params);
  return operands.map((operand, position) => {
    const { name, access, dtype, shape } = operand;
    const overwritten = operands.slice(0, position).find((other) => other.name === overwrittenBy(spec, params, name));
    const holder = overwritten ?? operand;
    const stride = rowStrideOf(holder, operands.indexOf(holder));
    const tensor = `${holder.access === 'write' ? 'dirty' : 'input'}.${holder.name}`;
    const optional = spec.operands[name].optional && { optional: true };
    return { name, access, dtype, shape, ...(stride !== undefined && { row_stride: stride }), tensor, ...optional };
  });
}

/** The shape in a file, where the padding is part of each row. */
export function storedShape({ shape, row_stride }: ExportedOperand): readonly number[] {
  return row_stride === undefined ? shape : shape.with(-1, row_stride);
}

/** JSON with a line for each case. */
export function manifestText(manifest: Manifest): string {
  const lines = Object.entries(manifest).flatMap(([key, value]) => {
    if (value === undefined) return [];
    if (!Array.isArray(value) || value.length === 0) return `  "${key}": ${JSON.stringify(value)}`;
    return `  "${key}": [\n${value.map((each) => `    ${JSON.stringify(each)}`).join(',\n')}\n  ]`;
  });
  return `{\n${lines.join(',\n')}\n}\n`;
}

/** Throws a `UsageError` unless the folder has a valid manifest of a version that this release reads. */
export async function readManifest(folder: string): Promise<Manifest> {
  const path = join(folder, MANIFEST);
  if (!existsSync(path)) {
    const why = existsSync(folder) ? `it has no ${MANIFEST}` : 'there is no such folder';
    throw new UsageError(`${folder} is not a whole export: ${why}. Name first the folder that opdiff export wrote`);
  }
  const document = await Document.read(path);
  const { format, version } = Object(document.value);
  if (format !== EXPORT_FORMAT) throw new UsageError(`${path} is not the manifest of an opdiff export`);
  if (version !== EXPORT_VERSION) {
    const versions = `this export has version ${shown(version)}, and this opdiff reads version ${EXPORT_VERSION}`;
    throw document.error(['version'], `${versions}. Upgrade opdiff, or export the cases again`);
  }
  const manifest = document.matching<Manifest>(schema);
  if (manifest.cases.length !== manifest.count) {
    const counts = `${manifest.count} cases were exported, and the file now lists ${manifest.cases.length}`;
    throw document.error(['count'], `${counts}. Export them again, or choose among them with --case`);
  }
  const cases = manifest.cases.map((entry, index) => {
    if (!manifest.kernels.some(({ op, name }) => op === entry.op && name === entry.kernel))
      throw document.error(
        ['cases', index],
        `the kernel of ${entry.id} is not among "kernels". Export the cases again`,
      );
    const precision = document.within(['cases', index], () => completePrecision(entry.precision, entry.id));
    return { ...entry, precision };
  });
  return { ...manifest, cases };
}
