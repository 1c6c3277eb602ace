import { FILLED_KERNEL } from '@opdiff/harness/device';
import type { SuiteContext } from '@opdiff/harness/suite';

/** Under `--fill`, passes say nothing of a backend that is not among the `busy` ones: built-in kernels did it all. */
export function noteIdleKernels(context: SuiteContext, name: 'models' | 'contracts', busy: ReadonlySet<string>): void {
  if (context.signal?.aborted) return;
  for (const { info } of context.sessions) {
    const own = info.kernels.filter((kernel) => kernel.name !== FILLED_KERNEL);
    if (own.length === info.kernels.length || own.length === 0 || busy.has(info.name)) continue;
    // The gate may have checked them op by op.
    const hasRun = context.results.some(
      ({ suite, backend, status }) => suite === 'op' && backend === info.name && status !== 'skip',
    );
    const ops = [...new Set(own.map(({ op }) => op))].join(', ');
    const text = `only built-in kernels ran: no call is one that its own ${ops} takes. Name another model, or use opdiff run`;
    context.notes.push({ kind: hasRun ? 'not covered' : 'unchecked', backend: info.name, name, text });
  }
}
