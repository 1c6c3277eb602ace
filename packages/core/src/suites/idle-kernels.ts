import { FILLED_KERNEL, whyNoKernel } from '@opdiff/harness/device';
import type { SuiteContext } from '@opdiff/harness/suite';

/** Under `--fill`, passes say nothing of a backend that is not among the `busy` ones: built-in kernels did it all. */
export function noteIdleKernels(context: SuiteContext, name: 'models' | 'contracts', busy: ReadonlySet<string>): void {
  if (context.signal?.aborted) return;
  for (const { info } of context.sessions) {
    const { kernels, replacements = [] } = info;
    const own = [...kernels.filter((kernel) => kernel.name !== FILLED_KERNEL), ...replacements];
    const isFilled = kernels.some((kernel) => kernel.name === FILLED_KERNEL);
    if (!isFilled || own.length === 0 || busy.has(info.name)) continue;
    // The gate may have checked them op by op.
    const hasRun = context.results.some(
      ({ suite, backend, status }) => suite === 'op' && backend === info.name && status !== 'skip',
    );
    const ops = [...new Set(own.map(({ op }) => op))];
    const why = whyNoKernel(info, ops) ?? `the model makes no call that its own ${ops.join(', ')} takes`;
    const text = `only built-in kernels ran: ${why}. Name another model, or use opdiff run`;
    context.notes.push({ kind: hasRun ? 'not covered' : 'unchecked', backend: info.name, name, text });
  }
}
