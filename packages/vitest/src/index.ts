// The package `opdiff/vitest`. Importing it adds the matchers, and WebGPU's globals for the imports that follow it.

import type { OpOrSpec } from '@opdiff/core/api/op-types';
import { installWebGpu } from '@opdiff/core/testing/backend-tests';
import type { CounterLimits, Metered } from '@opdiff/core/testing/budget';
import type { OpCall } from '@opdiff/core/testing/conform';
import { addMatchers } from './matchers.ts';

export type { CaseOptions as TestOptions } from '@opdiff/core/api/options';
export { testBackend } from './test-backend.ts';

declare module 'vitest' {
  interface Matchers {
    /** The outputs, by name or bare where there is one, are within the op's derived bounds on these inputs. */
    toConformTo<Op extends OpOrSpec>(op: Op, call: OpCall<Op>): void;
    /** The function stays within the budget on this device. Await it. */
    toStayWithinBudget(device: Metered, budget: CounterLimits): Promise<void>;
  }
}

installWebGpu();
addMatchers();
