import type { Outcome } from './cli.ts';

/** The source of a right matvec kernel, which first runs `before`. */
export function matvecSource(before = ''): string {
  return `async matvec({ w, x, y }, { rows, cols }) {
    ${before};
    for (let row = 0; row < rows; row++) {
      let sum = 0;
      for (let col = 0; col < cols; col++) sum += w[row * cols + col] * x[col];
      y[row] = sum;
    }
  }`;
}

/** The source of a backend module named `mine` with that kernel, and with more `keys`. */
export function matvecModule(before = '', keys = ''): string {
  return `export default { name: 'mine', ops: { ${matvecSource(before)} }, ${keys} };\n`;
}

/** `--case` flags for matvecs with these numbers of rows. */
export function casesWithRows(...rowCounts: number[]): string[] {
  return rowCounts.flatMap((rows) => ['--case', `matvec:rows=${rows},cols=5`]);
}

/** All that a run printed, to show when an assertion about it fails. */
export function printed({ stdout, stderr }: Outcome): string {
  return stdout + stderr;
}
