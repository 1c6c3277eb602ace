import { type Budget, readbackBytes } from '../budgets.ts';
import type { Driver } from '../driver.ts';
import { type HeapGauge, type HeapWindow, measureHeap } from '../meter/heap.ts';
import type { Trial } from '../trial.ts';
import { upToContext, WARM_LENGTH, warmUp } from '../warm-up.ts';

const TOKENS = 4;
const TOKEN_BYTES = 4;
/** Room for many windows of the heap's measurement. */
const CAPACITY = 128;
/** A token costs some promises, and on a GPU an encoder, a pass and a command buffer, however many launches it has. */
const HEAP_BYTES_A_TOKEN = 4096;
/** For an encoder, a context and params of its own. */
const HEAP_BYTES_A_USER_CALL = 8192;

/** On a GPU, opdiff wraps each call of a user's kernel, and that costs what the kernel cannot help. */
function withUserCalls({ subject, model }: Trial, usual: number, each: number, why: string): Budget {
  const { userCalls = 0 } = model;
  const applies = userCalls > 0 && subject.metered !== 'host';
  const reason = `each of the ${userCalls} calls of your kernels in a step ${why}`;
  const allowance = { most: TOKENS * (usual + each * userCalls), reason };
  return { most: TOKENS * usual, allowance: applies ? allowance : undefined };
}

/** Greedy tokens, on a sequence that starts again whenever it is full. */
function heapWindow(trial: Trial, first: Driver, capacity: number): HeapWindow {
  let sequence = first;
  let length = WARM_LENGTH + TOKENS;
  let token = 0;
  return {
    async prepare() {
      length += TOKENS;
      if (length <= capacity) return;
      await sequence.dispose();
      sequence = await trial.newSequence();
      token = await warmUp(trial, sequence);
      length = WARM_LENGTH + TOKENS;
    },
    async run() {
      for (let made = 0; made < TOKENS; made++) token = (await sequence.raw.greedy?.(token)) as number;
    },
  };
}

async function checkHeap(trial: Trial, gauge: HeapGauge, window: HeapWindow): Promise<void> {
  const budget = withUserCalls(trial, HEAP_BYTES_A_TOKEN, HEAP_BYTES_A_USER_CALL, 'gets a context of its own');
  const use = await measureHeap(gauge, window, trial.ceiling('heap_bytes', budget));
  if (use === undefined) {
    trial.breaches.push(`every ${TOKENS} tokens allocate so much on the host that garbage is collected`);
    return;
  }
  const note = `the least of ${use.windows} windows, above a noise floor of ${use.floor} bytes`;
  trial.charge('heap_bytes', { count: use.heap, note }, budget);
  // The tokens that are read back land in array buffers too.
  if (use.tensors !== undefined) trial.charge('tensor_bytes', { count: use.tensors }, { most: TOKENS * TOKEN_BYTES });
}

/** Once warm, a greedy token allocates and creates nothing, and is one submission and one readback of 4 bytes. */
export async function steadyDecode(trial: Trial): Promise<void> {
  const { meter, metered, heap } = trial.subject;
  const capacity = Math.max(WARM_LENGTH + TOKENS, upToContext(trial, CAPACITY));
  await trial.load(capacity);
  const sequence = (await trial.newSequence()).need('prefill', 'greedy');
  const token = await warmUp(trial, sequence);
  trial.account(await meter.measure(() => sequence.generate(token, TOKENS)), {
    readback_bytes: readbackBytes(TOKENS * TOKEN_BYTES, metered),
    readbacks: { most: TOKENS, least: TOKENS },
    submissions: withUserCalls(trial, 1, 2, 'is a submission, and ends the one before it'),
    allocations: { most: 0 },
    pipelines: { most: 0 },
    bind_groups: { most: 0 },
  });
  // The meter allocates for every call that it sees.
  meter.stop();
  if (heap === undefined) trial.omit('heap', "it runs in another process, out of sight of V8's figures");
  else await checkHeap(trial, heap, heapWindow(trial, sequence, capacity));
}
