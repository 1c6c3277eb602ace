// A tiled matvec with a real bug: the loop forgets the columns after the last whole tile.
const TILE = 64;

export default {
  name: 'host-buggy',
  ops: {
    matvec({ w, x, y }: Record<string, Float32Array>, { rows, cols }: Record<string, number>): void {
      for (let row = 0; row < rows; row++) {
        y[row] = 0;
        for (let start = 0; start + TILE <= cols; start += TILE) {
          for (let col = start; col < start + TILE; col++) y[row] += w[row * cols + col] * x[col];
        }
      }
    },
  },
};
