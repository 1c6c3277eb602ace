import { paramTable } from '@opdiff/harness/case';
import { findOp } from '@opdiff/harness/case-id';
import { UsageError } from '@opdiff/harness/errors';
import type { OpSpec } from '@opdiff/harness/op-spec';
import { unknownName } from '@opdiff/harness/suggest';
import type { Document, JsonPath } from '@opdiff/reports/document';
import schema from '../../../schemas/expectations.schema.json' with { type: 'json' };
import { commentsOf } from './comments.ts';
import {
  type Baseline,
  type GateExpectations,
  type KnownFailure,
  patternsOf,
  SUITES,
  suiteOf,
} from './expectations.ts';
import { type Condition, parsePattern } from './pattern.ts';
import { SUITE_PARAMS } from './track.ts';

interface ExpectationsJson {
  readonly $schema?: string;
  readonly failures?: readonly KnownFailure[];
  readonly coverage?: readonly Baseline[];
}

function checkTerm({ param, modulus, operator, values }: Condition, spec: OpSpec): void {
  const table = paramTable(spec);
  const names = Object.keys(table);
  if (!names.includes(param)) throw unknownName('param', param, names, `of ${spec.name}`);
  const declared = table[param];
  if (!('values' in declared)) {
    const invalid = values.find((value) => Number.isNaN(Number(value)) && !names.includes(value));
    if (invalid !== undefined) throw new UsageError(`${param} is a number, and "${invalid}" is no number and no param`);
    return;
  }
  if (modulus !== undefined || /[<>]/.test(operator))
    throw new UsageError(`${param} is no number: compare it with = or !=`);
  const valid = declared.values.map(String);
  const invalid = values.find((value) => !valid.includes(value));
  if (invalid !== undefined) throw unknownName(param, invalid, valid);
}

function checkPatterns(entry: KnownFailure, spec: OpSpec | undefined): void {
  const suite = suiteOf(entry);
  for (const term of patternsOf(entry).flatMap(parsePattern)) {
    if (spec !== undefined) checkTerm(term, spec);
    else if (suite !== 'op' && !SUITE_PARAMS[suite].includes(term.param)) {
      throw unknownName('param', term.param, SUITE_PARAMS[suite], `of a ${suite}`);
    }
  }
}

function checkEntry(document: Document, path: JsonPath, entry: KnownFailure, specs?: readonly OpSpec[]): void {
  if (SUITES.filter((suite) => entry[suite] !== undefined).length !== 1) {
    throw document.error(path, 'an entry needs exactly one of the keys "op", "model" and "contract"');
  }
  const spec = document.within([...path, 'op'], () =>
    entry.op === undefined ? undefined : specs && findOp(entry.op, specs),
  );
  document.within([...path, 'when'], () => checkPatterns(entry, spec));
}

/**
 * Throws a `UsageError` that gives the place of whatever is wrong. `knowsOpsOf` is false for a backend that may bring
 * ops of its own, which `specs` then say nothing of.
 */
export function parseExpectations(
  document: Document,
  specs: readonly OpSpec[],
  knowsOpsOf: (backend: string) => boolean = () => true,
): GateExpectations {
  const stored = document.refuseRepeatedKeys().validated<ExpectationsJson>(schema);
  const failures = (stored.failures ?? []).map((entry, index) => {
    const path = ['failures', index];
    checkEntry(document, path, entry, knowsOpsOf(entry.backend) ? specs : undefined);
    const line = document.lineAt(document.nodeAt(path)?.offset ?? 0);
    return { ...entry, origin: { line, index } };
  });
  const { $schema: schemaLink, coverage = [] } = stored;
  return { file: document.file, failures, coverage, schemaLink, comments: commentsOf(document.text) };
}
