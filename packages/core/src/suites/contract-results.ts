import { CONTRACT_NAMES, type ContractName } from '@opdiff/contracts/names';
import type { Outcome } from '@opdiff/contracts/run';
import type { Finding, Result } from '@opdiff/harness/report';

const CONTRACT_SUITE_ORDER = 2;

/** Whose outcome it is. */
export interface Origin {
  readonly name: ContractName;
  readonly model: string;
  readonly backend: string;
  readonly repeat: string;
  /** The places of the model and of the backend in the run. */
  readonly order: readonly [number, number];
}

function isBroken({ status }: Pick<Result, 'status'>): boolean {
  return status === 'fail' || status === 'error';
}

/** The contract's result, and a skip for each part of it that was not tried. */
export function resultsOf({ omissions = [], ...verdict }: Outcome, origin: Origin): Result[] {
  const { name, model, backend, repeat } = origin;
  const common = { suite: 'contract', name, case: model, backend } as const;
  const order = [CONTRACT_SUITE_ORDER, ...origin.order, CONTRACT_NAMES.indexOf(name)];
  const skips = omissions.map(
    ({ part, reason }, index): Result => ({
      ...common,
      name: `${name}.${part}`,
      status: 'skip',
      reason,
      order: [...order, index],
    }),
  );
  return [{ ...common, ...verdict, repeat: isBroken(verdict) ? repeat : undefined, order }, ...skips];
}

function findingOf(failures: readonly Result[], results: readonly Result[]): Finding {
  const [{ name, backend, status, case: smallest, reason = '', repeat = '' }] = failures;
  const ran = results.filter((other) => other.name === name && other.backend === backend && other.status !== 'skip');
  return {
    suite: 'contract',
    name,
    backend,
    status: status === 'error' ? 'error' : 'fail',
    cases: failures.map((failure) => failure.case),
    total: ran.length,
    smallest,
    reason,
    repeat,
  };
}

/** One for each contract that a backend breaks, told through the first model that shows it. */
export function findingsOf(results: readonly Result[]): Finding[] {
  const groups = new Map<string, Result[]>();
  for (const result of results.filter((one) => one.suite === 'contract' && isBroken(one))) {
    const key = JSON.stringify([result.name, result.backend, result.status]);
    groups.set(key, [...(groups.get(key) ?? []), result]);
  }
  return [...groups.values()].map((failures) => findingOf(failures, results));
}
