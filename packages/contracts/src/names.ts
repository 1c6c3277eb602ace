/** In the order in which they run. */
export const CONTRACT_NAMES = [
  'prefill_readback',
  'steady_decode',
  'device_greedy',
  'prefill_steps',
  'replay',
  'state',
  'leaks',
] as const;

export type ContractName = (typeof CONTRACT_NAMES)[number];
