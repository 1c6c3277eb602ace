import type { Expected, FaultContext, FaultOf, InputsOf, OutputsOf } from '@opdiff/harness/spec';
import { EXP_OVERFLOW, roundTo, valuesOf } from '@opdiff/harness/spec';
import { transposed, withChanged } from '../fault-tools.ts';
import { CHUNK } from './delta-radius.ts';
import type { DeltaStep } from './delta-recurrence.ts';
import { correction, decay, deltaStep, headsOf, joined, recall, runHead, store } from './delta-recurrence.ts';
import type { DeltaOperands, DeltaParams } from './gated-delta-rule.ts';
import { poolFaults } from './state-pool.faults.ts';

type Inputs = InputsOf<DeltaOperands>;
type Outputs = OutputsOf<DeltaOperands>;
type Context = FaultContext<DeltaParams, Inputs, Outputs>;
type DeltaFault = FaultOf<DeltaParams, DeltaOperands>;

/** The outputs of a wrong step, with the radii of the right one. */
function stepping(step: DeltaStep): (context: Context) => Outputs {
  return ({ inputs, params, reference }) => {
    const right = reference();
    const heads = headsOf(inputs, params);
    const trajectories = heads.map(({ initial, tokens }) => runHead(initial, tokens, step));
    const { y, state } = joined(heads, trajectories, valuesOf(inputs.state), params);
    return { y: { ...right.y, value: y }, state: { ...right.state, value: state } };
  };
}

function zeroed(input: keyof Inputs): DeltaFault['outputs'] {
  return withChanged(input, () => 0);
}

export const deltaRuleFaults: DeltaFault[] = [
  {
    name: 'head-order-swapped',
    class: 'head mapping',
    looksLike: 'value heads find their key head in the other order: modulo for division, or the reverse',
    outputs: ({ params, reference }) =>
      reference({ params: { head_order: params.head_order === 'tiled' ? 'grouped' : 'tiled' } }),
  },
  {
    name: 'initial-state-ignored',
    class: 'recurrent state',
    looksLike: 'the state starts at zero, whatever it held',
    outputs: (context) => zeroed(context.params.batched ? 'has_state' : 'state')(context),
  },
  {
    name: 'state-not-written',
    class: 'recurrent state',
    looksLike: 'the final state is not written back',
    outputs: ({ inputs, reference }) => ({ ...reference(), state: { value: valuesOf(inputs.state).slice() } }),
  },
  {
    name: 'state-transposed',
    class: 'recurrent state',
    looksLike: 'the state is laid out as [value_dim, key_dim]',
    outputs: ({ inputs, params: { key_dim, value_dim }, reference }) => {
      const data = transposed(valuesOf(inputs.state), value_dim, key_dim);
      const { y, state } = reference({ inputs: { state: { ...inputs.state, dtype: 'f64', data } } });
      const stored: Expected = {
        value: transposed(state.value, key_dim, value_dim),
        radius: state.radius && transposed(state.radius, key_dim, value_dim),
      };
      return { y, state: stored };
    },
  },
  {
    name: 'state-lost-between-chunks',
    class: 'recurrent state',
    looksLike: `each chunk of ${CHUNK} tokens after the first starts from zero`,
    outputs: stepping((state, token) => {
      if (token.position > 0 && token.position % CHUNK === 0) state.fill(0);
      return deltaStep(state, token);
    }),
  },
  {
    name: 'decay-after-update',
    class: 'formula',
    looksLike: 'the state decays after the update, not before it',
    outputs: stepping((state, token) => {
      store(state, token.k, correction(token, recall(state, token.k)));
      decay(state, Math.exp(token.logDecay));
      return recall(state, token.q);
    }),
  },
  {
    name: 'recall-before-decay',
    class: 'formula',
    looksLike: 'Sᵀk is taken from the state before it decays',
    outputs: stepping((state, token) => {
      const delta = correction(token, recall(state, token.k));
      decay(state, Math.exp(token.logDecay));
      store(state, token.k, delta);
      return recall(state, token.q);
    }),
  },
  {
    name: 'output-before-update',
    class: 'formula',
    looksLike: "the output is read before the token's own update",
    outputs: stepping((state, token) => {
      const y = recall(state, token.q).map((value) => value * Math.exp(token.logDecay));
      deltaStep(state, token);
      return y;
    }),
  },
  {
    name: 'no-correction',
    class: 'formula',
    looksLike: 'Sᵀk is not subtracted, as in plain linear attention',
    outputs: stepping((state, token) => {
      decay(state, Math.exp(token.logDecay));
      store(state, token.k, correction(token, new Float64Array(token.v.length)));
      return recall(state, token.q);
    }),
  },
  {
    name: 'beta-on-value-only',
    class: 'formula',
    looksLike: 'beta scales v but not Sᵀk',
    outputs: stepping((state, token) => deltaStep(state, { ...token, v: token.v.map((v) => token.beta * v), beta: 1 })),
  },
  {
    name: 'no-decay',
    class: 'param ignored',
    looksLike: 'the state never decays',
    outputs: zeroed('log_decay'),
  },
  {
    name: 'scale-from-value-dim',
    class: 'param ignored',
    looksLike: 'the scale is 1/√value_dim',
    outputs: ({ params, reference }) => reference({ params: { scale: 1 / Math.sqrt(params.value_dim) } }),
  },
  {
    name: 'state-in-f16',
    class: 'precision',
    looksLike: 'the state is kept in f16',
    outputs: stepping((state, token) => {
      const y = deltaStep(state, token);
      for (let i = 0; i < state.length; i++) state[i] = roundTo('f16', state[i]);
      return y;
    }),
  },
  {
    name: 'decay-factored',
    class: 'exponential overflow',
    looksLike: 'the decay between two tokens is exp(a)·exp(−b), which overflows within a chunk',
    outputs: (context) => {
      let total = 0;
      return stepping((state, token) => {
        total = token.logDecay + (token.position % CHUNK === 0 ? 0 : total);
        if (-total > EXP_OVERFLOW) state.fill(Number.NaN);
        return deltaStep(state, token);
      })(context);
    },
  },
  ...poolFaults<DeltaParams, Inputs>(['q', 'k', 'v', 'log_decay', 'beta']),
];
