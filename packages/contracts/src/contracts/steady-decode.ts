import { type Budget, readbackBytes } from '../budgets.ts';
import type { ContractCheck } from '../check.ts';
import type { Driver } from '../driver.ts';
import { type HeapWindow, measureHeap } from '../meter/heap.ts';
import { WARM_LENGTH, warmUp } from '../warm-up.ts';

const TOKENS = 4;
const TOKEN_BYTES = 4;
/** Room for many windows of the heap's measurement. */
const CAPACITY = 128;
/**
 * For each token, however many launches it has. Its promises take about 3 KiB. On a GPU the API's objects for an
 * encoder, a pass, a command buffer and a mapping take about 7 KiB more. These are twice that, or near it.
 */
const HEAP_BYTES = { host: 6 * 1024, gpu: 16 * 1024 };
/** Cold code takes up to 1.5 KiB, and on a software GPU warming it up would take minutes. */
const HEAP_BYTES_A_WEBGL_DRAW = 2048;
/** The token that is read back lands in an array buffer, and may be copied. */
const TENSOR_BYTES = 64;
const UNIFORM_BYTES = 256;

/** On a GPU opdiff gives each call of a user's kernel an encoder of its own, which the kernel cannot help. */
function wrappedCalls({ subject, model }: ContractCheck): number {
  return subject.metered === 'host' ? 0 : (model.userCalls ?? 0);
}

function submissionBudget(check: ContractCheck): Budget {
  const calls = wrappedCalls(check);
  const reason = `each of the ${calls} calls of your kernels in a step is a submission, and ends the one before it`;
  return { most: TOKENS, allowance: { most: TOKENS * (1 + 2 * calls), reason } };
}

function tensorBudget(check: ContractCheck): Budget {
  const calls = wrappedCalls(check);
  const reason = `each of the ${calls} calls of your kernels in a step may fill an array of uniforms`;
  return { most: TOKENS * TENSOR_BYTES, allowance: { most: TOKENS * (TENSOR_BYTES + calls * UNIFORM_BYTES), reason } };
}

function heapBudget(check: ContractCheck, draws: number): Budget {
  const { metered } = check.subject;
  const most = TOKENS * (metered === 'host' ? HEAP_BYTES.host : HEAP_BYTES.gpu);
  const calls = wrappedCalls(check);
  const forDraws = metered === 'webgl' ? draws * HEAP_BYTES_A_WEBGL_DRAW : 0;
  const reasons = [
    forDraws > 0 &&
      `each of the ${draws} draws hands gpu.js new uniforms, and calls that depend on the position are planned again`,
    calls > 0 && `each of the ${calls} calls of your kernels in a step costs as much as a token`,
  ];
  return { most, allowance: { most: most * (1 + calls) + forDraws, reason: reasons.filter(Boolean).join('; ') } };
}

/** Greedy tokens, on a sequence that starts again whenever it is full. */
function heapWindow(check: ContractCheck, first: Driver, capacity: number): HeapWindow {
  let sequence = first;
  let length = WARM_LENGTH + TOKENS;
  let token = 0;
  return {
    async prepare() {
      length += TOKENS;
      if (length <= capacity) return;
      await sequence.dispose();
      sequence = await check.newSequence();
      token = await warmUp(check, sequence);
      length = WARM_LENGTH + TOKENS;
    },
    async run() {
      for (let made = 0; made < TOKENS; made++) token = (await sequence.raw.greedy?.(token)) as number;
    },
  };
}

/** Once warm, a greedy token allocates and creates nothing, and is one submission and one readback of 4 bytes. */
export async function steadyDecode(check: ContractCheck): Promise<void> {
  const { meter, metered, heap } = check.subject;
  const capacity = Math.max(WARM_LENGTH + TOKENS, Math.min(check.context, CAPACITY));
  await check.load(capacity);
  const sequence = (await check.newSequence()).need('prefill', 'greedy');
  const token = await warmUp(check, sequence);
  const usage = await meter.measure(() => sequence.generate(token, TOKENS));
  check.account(usage, {
    readback_bytes: readbackBytes(TOKENS * TOKEN_BYTES, metered),
    readbacks: { most: TOKENS, least: TOKENS },
    submissions: submissionBudget(check),
    allocations: { most: 0 },
    pipelines: { most: 0 },
    bind_groups: { most: 0 },
  });
  // The meter allocates for every call that it sees.
  meter.stop();
  if (heap === undefined) return check.omit('heap', "it runs in another process, out of sight of V8's figures");
  const budget = heapBudget(check, usage.counts.dispatches ?? 0);
  const use = await measureHeap(heap, heapWindow(check, sequence, capacity), check.ceiling('heap_bytes', budget));
  if (use === undefined) {
    check.breaches.push(`every ${TOKENS} tokens allocate so much on the host that garbage is collected`);
    return;
  }
  const note = `the lowest of ${use.windows} windows, above a noise floor of ${use.floor} bytes`;
  check.charge('heap_bytes', { count: use.heap, note }, budget);
  if (use.tensors !== undefined) check.charge('tensor_bytes', { count: use.tensors }, tensorBudget(check));
}
