import { eachRun, scatter } from '../bounds/perturb.ts';
import type { Variables } from '../device.ts';
import { rowLength } from '../dtype.ts';
import type { Expected } from '../expected.ts';
import { mapRecord } from '../helpers.ts';
import type { Stream } from '../random.ts';
import { type Tensor, valuesOf } from '../tensor.ts';
import { type Estimates, radiusOf } from './estimate.ts';
import type { Node } from './graph.ts';
import { evaluate, sortedRows } from './interpret.ts';

/** One trial swaps two scores that are within reach with probability 1/4, so 48 miss them once in a million. */
const TRIALS = 48;

function rowsOf({ data, shape }: Tensor): number[][] {
  const length = rowLength(shape);
  return Array.from({ length: data.length / length }, (_, row) => [...data.subarray(row * length, (row + 1) * length)]);
}

function sameRow(a: readonly number[], b: readonly number[]): boolean {
  return a.every((index, slot) => index === b[slot]);
}

/** Whether two choices pick the same set in every row. */
export function sameChoice(a: Tensor, b: Tensor): boolean {
  return sameRow([...sortedRows(a).data], [...sortedRows(b).data]);
}

/** The answers that a choosing call may give when its scores are only known within their radii. */
export class NearTies {
  private readonly center: Tensor;
  /** The distinct answers for each row, the center's first. */
  private readonly answers: number[][][];

  constructor(node: Node, inputs: Estimates, center: Tensor, variables: Variables, stream: Stream) {
    this.center = center;
    this.answers = rowsOf(center).map((row) => [row]);
    // Two scores move at once, so each takes half of its radius.
    const steps = mapRecord(inputs, (input) =>
      input.trust === 'near' && input.center.dtype !== 'i32' ? radiusOf(input).map((radius) => radius / 2) : undefined,
    );
    for (let trial = 0; trial < TRIALS && Object.values(steps).some(Boolean); trial++) {
      const moved = mapRecord(inputs, ({ center }, name): Tensor => {
        if (steps[name] === undefined) return center;
        const data = scatter(valuesOf(center), steps[name], stream.fork(`${name}/${trial}`));
        return { dtype: 'f64', shape: center.shape, data };
      });
      const answer = evaluate(node, moved, variables)[node.choice?.output as string];
      rowsOf(answer).forEach((picks, row) => {
        if (!this.answers[row].some((known) => sameRow(known, picks))) this.answers[row].push(picks);
      });
    }
  }

  /** The right choice that is nearest to `got`: its own rows where they are right. */
  nearestTo(got: Tensor): Expected {
    const rows = rowsOf(got);
    const right = rows.map((picks, row) => (this.allows(row, picks) ? picks : this.answers[row][0]));
    const row = rows.findIndex((picks, index) => picks !== right[index]);
    const detail =
      row < 0 ? undefined : `chose ${rows[row].join(', ')}, expected ${right[row].join(', ')}, and it is no near-tie`;
    return { value: Float64Array.from(right.flat()), detail };
  }

  /** A row is right if it has every index that always wins, and none that never does. */
  private allows(row: number, picks: readonly number[]): boolean {
    const answers = this.answers[row];
    const count = (list: readonly number[], index: number): number => list.filter((other) => other === index).length;
    return [...picks, ...answers[0]].every((index) => {
      const counts = answers.map((answer) => count(answer, index));
      return count(picks, index) >= Math.min(...counts) && count(picks, index) <= Math.max(...counts);
    });
  }

  /** A choice for each perturbed run, taking the other side of every near-tie. Absent if there is none. */
  alternatives(): Tensor[] | undefined {
    if (this.answers.every((answers) => answers.length === 1)) return undefined;
    return eachRun((run) => {
      const rows = this.answers.map(([first, ...others]) => others[run % others.length] ?? first);
      return { ...this.center, data: Int32Array.from(rows.flat()) };
    });
  }
}
