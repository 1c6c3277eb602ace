/** The formula of attention over a plain cache and over a paged one. */
import { arange, type FormulaTensor, tabulate } from '@opdiff/harness/spec';
import { type Attended, attend, type Lookup, type Method, type Seen } from './attend.ts';
import type { Places } from './batch.ts';
import type { Span } from './causal.ts';
import type { OptionInputs } from './options.ts';

export type CausalInputs = Readonly<Record<'q' | 'cache_k' | 'cache_v', FormulaTensor>> & OptionInputs;

/** One call of causal attention, with its rules apart so that a known fault can change one. */
export interface Causal extends CausalInputs, Omit<Lookup, 'seenBy'> {
  readonly method?: Method;
  /** Where each token stands, if they are of several sequences. None has more than `cache_len` positions before it. */
  readonly batch?: Places & { readonly cache_len: number };
  /** A cache as [kv_heads, rows, width]. */
  read(cache: FormulaTensor): FormulaTensor;
  /** The rows that hold these positions, of these sequences. Default: each lies in the row of its number. */
  rowsOf?(positions: FormulaTensor, seq?: FormulaTensor): FormulaTensor;
  /** Neither end falls from one query to the next. */
  span(token: number): Span;
}

/** What the queries from `first` on read at these positions, which are [1 or tokens, keys]. */
function seenAt(
  rules: Causal,
  first: number,
  visible: FormulaTensor,
  positions: FormulaTensor,
  caches: FormulaTensor[],
): Seen {
  const [count, keys] = visible.shape;
  const maskAt = (mask: FormulaTensor): FormulaTensor => {
    const rowStarts = arange(count).add(first).mul(mask.shape[1]).unsqueeze(1);
    return mask.reshape(-1).indexSelect(0, rowStarts.add(positions)).reshape(count, 1, 1, keys);
  };
  return {
    keys: caches[0],
    values: caches[1],
    visible: visible.reshape(count, 1, 1, keys),
    mask: rules.mask && maskAt(rules.mask),
  };
}

function gathered(caches: FormulaTensor[], rows: FormulaTensor): FormulaTensor[] {
  return caches.map((cache) => cache.indexSelect(1, rows).transpose(0, 1));
}

/** The queries of a tile share one stretch of positions. */
function inOneSequence(rules: Causal, caches: FormulaTensor[]): Pick<Lookup, 'seenBy'> {
  const { span, rowsOf } = rules;
  const seenBy: Lookup['seenBy'] = (first, count) => {
    const start = span(first).first;
    const length = Math.max(1, span(first + count - 1).last + 1 - start);
    const end = (which: keyof Span): FormulaTensor => tabulate([count, 1], (token) => span(first + token)[which]);
    const positions = arange(length).add(start).unsqueeze(0);
    const stretches = rowsOf
      ? gathered(caches, rowsOf(positions))
      : caches.map((cache) => cache.narrow(1, start, length).unsqueeze(0));
    return seenAt(rules, first, positions.ge(end('first')).mul(positions.le(end('last'))), positions, stretches);
  };
  return { seenBy };
}

/** Each query gathers its own keys. It has the span of a query at its position, up to the end of its sequence. */
function inBatch(
  rules: Causal,
  caches: FormulaTensor[],
  batch: Required<Causal>['batch'],
): Pick<Lookup, 'seenBy' | 'keysOfQuery'> {
  const { q, span, rowsOf = (positions) => positions } = rules;
  const spans = Array.from({ length: batch.cache_len + q.shape[0] }, (_, position) => span(position - batch.cache_len));
  const keysOfQuery = spans.reduce((most, { first, last }) => Math.max(most, last + 1 - first), 1);
  const end = (which: keyof Span): FormulaTensor =>
    tabulate([spans.length], (position) => spans[position][which]).indexSelect(0, batch.position);
  const ends = [end('first'), end('last').minimum(batch.last), batch.seq];
  const seenBy: Lookup['seenBy'] = (first, count) => {
    const [start, last, seq] = ends.map((each) => each.narrow(0, first, count));
    const positions = start.add(arange(keysOfQuery));
    const held = positions.minimum(last);
    return seenAt(rules, first, positions.le(last), held, gathered(caches, rowsOf(held, seq)));
  };
  return { seenBy, keysOfQuery };
}

export function attendCausally(rules: Causal): Attended {
  const { q, sinks, scale, softcap, k_scale, v_scale, has_lse, batch, method } = rules;
  const caches = [rules.read(rules.cache_k), rules.read(rules.cache_v)];
  const reading = batch ? inBatch(rules, caches, batch) : inOneSequence(rules, caches);
  return attend({ q, sinks, scale, softcap, k_scale, v_scale, has_lse, ...reading }, method);
}
