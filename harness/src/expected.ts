/** What the reference says of one output, element by element, in row-major order. */
export interface Expected {
  readonly value: Float64Array;
  /**
   * How far an honest kernel may be from each value, rounding to f32 included; rounding to a narrower output type is
   * added by the harness. Without it the output is compared bit for bit, and a value that the output type cannot hold
   * may round to either neighbour.
   */
  readonly radius?: Float64Array;
  /** Where errors are independent along a row: the radii that their root mean square is held to. It is costly. */
  typicalRadius?(): Float64Array;
  /** Where each row must add up to 1: to within how much, short of rounding to the output's type. */
  totalRadius?(): number;
  /** Where rounding has no bias: how far from 1 the factor may be that best fits the output to its values. */
  gainRadius?(): number;
  /** An element with an infinite radius may be NaN or infinite: a divisor may be zero, or an f16 operand overflow. */
  readonly mayBeUndefined?: boolean;
  /** What a failure says first, where the rule is about the whole output. */
  readonly detail?: string;
}

export interface Bounded extends Expected {
  readonly radius: Float64Array;
}

/** Zeroed values and radii, to be filled in. */
export function bounded(count: number): Bounded {
  return { value: new Float64Array(count), radius: new Float64Array(count) };
}

/** For data movement and integer results. */
export function exact(value: ArrayLike<number>): Expected {
  return { value: value instanceof Float64Array ? value : Float64Array.from(value) };
}
