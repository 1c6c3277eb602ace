import type { HonestVariant } from '@opdiff/harness/fault';

/** Honest variants under the name of their op, with their own types erased. */
export type VariantsByOp = Readonly<Record<string, readonly Omit<HonestVariant<never, never, unknown>, 'accepts'>[]>>;
