import type { OpOrSpec } from '@opdiff/core/api/op-types';
import { type CounterLimits, type Metered, spending } from '@opdiff/core/testing/budget';
import { conformance, type MatcherVerdict, type OpCall } from '@opdiff/core/testing/conform';
import { expect } from 'vitest';

function matched(claim: string, { holds, text }: MatcherVerdict): { pass: boolean; message(): string } {
  return { pass: holds, message: () => `expected ${holds ? 'it not' : 'it'} to ${claim}${text}` };
}

export function addMatchers(): void {
  expect.extend({
    toConformTo: (outputs: unknown, op: OpOrSpec, call: OpCall<OpOrSpec>) =>
      matched('conform to ', conformance(outputs, op, call)),
    toStayWithinBudget: async (work: unknown, device: Metered, budget: CounterLimits) =>
      matched('stay within its budget\n', await spending(work, device, budget)),
  });
}
