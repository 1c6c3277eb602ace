// Each adapter turns a kernel for the default of a convention into one for another value.
import { decode, HALVES } from './formats.ts';

const mapOperands = (operands, change) =>
  Object.fromEntries(Object.entries(operands).map(([name, array]) => [name, array && change(array, name)]));

export function withWeights(kernel, type) {
  return (operands, params) => kernel({ ...operands, w: decode(operands.w, type) }, params);
}

/** Widens each 16-bit operand, and narrows the elements that the kernel changed. */
export function withHalves(kernel, type) {
  const { encode, decode: widen } = HALVES[type];
  return (operands, params) => {
    const wide = mapOperands(operands, (array) => (array instanceof Uint16Array ? decode(array, type) : array));
    kernel(wide, params);
    for (const [name, array] of Object.entries(operands)) {
      if (array === wide[name]) continue;
      wide[name].forEach((value, index) => {
        if (!Object.is(value, widen(array[index]))) array[index] = encode(value);
      });
    }
  };
}

/** Where each element of a dense tensor of this shape lies under these strides. */
function placesOf(shape, strides) {
  return shape.reduce(
    (places, size, axis) =>
      places.flatMap((place) => Array.from({ length: size }, (_, i) => place + i * strides[axis])),
    [0],
  );
}

/** Gathers the operands that `shapesOf` names, and scatters `y`. */
export function withStrides(kernel, shapesOf) {
  return (operands, params, { strides }) => {
    const places = mapOperands(shapesOf(params), (shape, name) => placesOf(shape, strides[name]));
    const dense = mapOperands(operands, (array, name) =>
      places[name] ? Float64Array.from(places[name], (place) => array[place]) : array,
    );
    kernel(dense, params);
    for (const [index, place] of places.y.entries()) operands.y[place] = dense.y[index];
  };
}

/** Finds each operand at the start of its buffer. */
export function fromByteZero(kernel) {
  const atZero = (array) => new array.constructor(array.buffer, 0, array.length);
  return (operands, params) => kernel(mapOperands(operands, atZero), params);
}
