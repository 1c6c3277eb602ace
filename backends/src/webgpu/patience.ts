const sleeper = globalThis.SharedArrayBuffer && new Int32Array(new SharedArrayBuffer(4));

/** Each nap is this share of the time waited so far, so it adds little to any wait. */
const NAP_SHARE = 1 / 8;
const LONGEST_NAP_MS = 2;

/**
 * Dawn's Node binding polls without rest while a promise is pending, which takes a core from a software driver.
 * This sleeps between the polls. In a browser it does nothing.
 */
export async function napUntil(work: Promise<unknown>): Promise<void> {
  if (globalThis.process?.versions?.node === undefined) {
    await work;
    return;
  }
  const start = performance.now();
  const nap = (): void => {
    Atomics.wait(sleeper, 0, 0, Math.min(LONGEST_NAP_MS, (performance.now() - start) * NAP_SHARE));
    next = setImmediate(nap);
  };
  let next = setImmediate(nap);
  await work.finally(() => clearImmediate(next));
}
