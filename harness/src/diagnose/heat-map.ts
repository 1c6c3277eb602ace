import { elementRatios } from '../compare.ts';
import { elementCount } from '../dtype.ts';
import { HEAT_CEILING, type HeatMap } from '../report.ts';
import { coordinatesOf, denseStrides, valuesOf } from '../tensor.ts';
import type { DrawnCase } from '../trial/draw.ts';
import type { Judgement } from '../trial/judge.ts';

const MAX_CELLS = 4096;
const MAX_BINS_AN_AXIS = 128;

function binCounts(shape: readonly number[]): number[] {
  const bins = shape.map((size) => Math.min(size, MAX_BINS_AN_AXIS));
  while (elementCount(bins) > MAX_CELLS) {
    const finest = bins.indexOf(Math.max(...bins));
    bins[finest] = Math.ceil(bins[finest] / 2);
  }
  return bins;
}

/** Of the output that the judgement is about. */
export function heatMapOf(drawn: DrawnCase, { operand, outputs, expected }: Judgement): HeatMap {
  const { shape, dtype } = outputs[operand];
  const { axes } = drawn.operand(operand);
  const bins = binCounts(shape);
  const binStrides = denseStrides(bins);
  const cells = new Float64Array(elementCount(bins));
  for (const [index, ratio] of elementRatios(dtype, valuesOf(outputs[operand]), expected[operand]).entries()) {
    if (ratio === 0) continue;
    const cell = coordinatesOf(index, shape).reduce(
      (sum, at, axis) => sum + Math.floor((at * bins[axis]) / shape[axis]) * binStrides[axis],
      0,
    );
    cells[cell] = Math.max(cells[cell], Math.min(ratio, HEAT_CEILING));
  }
  return {
    operand,
    axes: shape.map((size, axis) => ({ name: axes[axis], size, bins: bins[axis] })),
    ratios: Array.from(cells, (ratio) => Number(ratio.toPrecision(3))),
  };
}
