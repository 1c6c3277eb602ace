/** A run has one op of each name, so clients that share a name must share its reference. */
import { UsageError } from '@opdiff/harness/errors';
import type { AskFormula } from '@opdiff/harness/formula/traced-spec';
import type { OpSpec } from '@opdiff/harness/op-spec';

/** Where a traced op comes from. */
export interface Origin {
  /** Each client that has this reference. The first one's trace is used. */
  readonly clients: Map<string, AskFormula>;
  /** Of the inputs' description, and of the default case's formula with its constants. */
  readonly digest: string;
  readonly hasConstants: boolean;
}

export const ORIGINS = new WeakMap<OpSpec, Origin>();

export function differentReferences(op: string, sources: readonly string[]): UsageError {
  const owners = sources.length > 1 ? sources.join(' and ') : `${sources[0]} and a spec of yours`;
  return new UsageError(
    `${owners} both define ${op}, with different references, inputs, sizes or types. Rename one, or run them one at a time`,
  );
}

/** Lets `kept` stand for `other` too, unless one is traced and the other is not the same. */
export function shareReference(kept: OpSpec, other: OpSpec): void {
  const [first, second] = [ORIGINS.get(kept), ORIGINS.get(other)];
  const [own = [], more = []] = [first, second].map((origin) => origin && [...origin.clients.keys()]);
  if (first?.digest !== second?.digest) throw differentReferences(kept.name, [...own.slice(0, 1), ...more]);
  for (const [source, ask] of second?.clients ?? []) {
    if (!own.includes(source)) first?.clients.set(source, ask);
  }
}
