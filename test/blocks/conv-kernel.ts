const dot = (matrix, row, vector) => vector.reduce((sum, value, i) => sum + matrix[row * vector.length + i] * value, 0);

/** LFM2's convolution block as one kernel. It writes the stages in `supplies`, and `gate` can be got wrong. */
export function convKernel({ supplies = ['bz', 'conv', 'gated'], gate = (c, conv) => c * conv } = {}) {
  return (operands, { tokens, hidden, width }) => {
    const { x, in_proj, taps, out_proj, conv_state, out } = operands;
    const channels = Array.from({ length: hidden }, (_, channel) => channel);
    const history = Array.from({ length: width - 1 }, (_, row) => conv_state.slice(row * hidden, (row + 1) * hidden));
    for (let token = 0; token < tokens; token++) {
      const input = x.subarray(token * hidden, (token + 1) * hidden);
      const [b, c, z] = [0, 1, 2].map((third) => channels.map((i) => dot(in_proj, third * hidden + i, input)));
      const bz = channels.map((i) => b[i] * z[i]);
      history.push(bz);
      const conv = channels.map((i) =>
        dot(
          taps,
          i,
          history.map((row) => row[i]),
        ),
      );
      history.shift();
      const gated = channels.map((i) => gate(c[i], conv[i]));
      out.set(
        channels.map((i) => dot(out_proj, i, gated)),
        token * hidden,
      );
      const stages = { bz, conv, gated };
      for (const name of supplies) operands[name]?.set(stages[name], token * hidden);
    }
    for (const [row, values] of history.entries()) conv_state.set(values, row * hidden);
  };
}
