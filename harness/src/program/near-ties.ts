import type { Variables } from '../device.ts';
import type { Stream } from '../random.ts';
import type { Tensor } from '../tensor.ts';
import { type Estimate, eachVariant, radiusOf, scattered } from './estimate.ts';
import { mapRecord, type Node } from './graph.ts';
import { evaluate, rowLength, sortedRows } from './interpret.ts';

/** One trial swaps two scores that are within reach with probability 1/4, so 48 miss them once in a million. */
const TRIALS = 48;

export function rowsOf({ data, shape }: Tensor): number[][] {
  const length = rowLength(shape);
  return Array.from({ length: data.length / length }, (_, row) => [...data.subarray(row * length, (row + 1) * length)]);
}

function sameRow(a: readonly number[], b: readonly number[]): boolean {
  return a.every((index, slot) => index === b[slot]);
}

/** The rows in which two choices pick different sets. */
export function differingRows(a: Tensor, b: Tensor): number[] {
  const others = rowsOf(sortedRows(b));
  return rowsOf(sortedRows(a)).flatMap((picks, row) => (sameRow(picks, others[row]) ? [] : [row]));
}

/** The answers that a choosing call may give when its scores are only known within their radii. */
export class NearTies {
  private readonly center: Tensor;
  /** The distinct answers for each row, the center's first. */
  private readonly answers: number[][][];

  constructor(
    node: Node,
    inputs: Readonly<Record<string, Estimate>>,
    center: Tensor,
    { variables, stream }: { variables: Variables; stream: Stream },
  ) {
    this.center = center;
    this.answers = rowsOf(center).map((row) => [row]);
    // Two scores move at once, so each takes half of its radius.
    const steps = mapRecord(inputs, (input) =>
      input.trust === 'near' && input.center.dtype !== 'i32' ? radiusOf(input).map((radius) => radius / 2) : undefined,
    );
    for (let trial = 0; trial < TRIALS && Object.values(steps).some(Boolean); trial++) {
      const moved = mapRecord(inputs, (input, name) =>
        steps[name] ? scattered(input.center, steps[name], stream.fork(`${name}/${trial}`)) : input.center,
      );
      const answer = evaluate(node, moved, variables)[node.choice?.output as string];
      rowsOf(answer).forEach((picks, row) => {
        if (!this.answers[row].some((known) => sameRow(known, picks))) this.answers[row].push(picks);
      });
    }
  }

  /** A row is right if it has every index that always wins, and none that never does. */
  allows(row: number, picks: readonly number[]): boolean {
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
    return eachVariant((run) => {
      const rows = this.answers.map(([first, ...others]) => others[run % others.length] ?? first);
      return { ...this.center, data: Int32Array.from(rows.flat()) };
    });
  }
}
