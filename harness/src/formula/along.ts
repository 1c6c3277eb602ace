/** Follows an axis of a step back to the inputs. */
import { elementCount } from '../dtype.ts';
import { denseStrides } from '../tensor.ts';
import { lastOf, type Step, stepsOf } from './step.ts';

type Along = readonly [step: Step, stride: number];

/** The inputs that give an `indexSelect` its indices, as a table of pages does. */
export function tablesOf({ kind, args }: Step): Step[] {
  return kind === 'indexSelect' ? stepsOf({ indices: args[1] }).filter((step) => step.kind === 'input') : [];
}

/** Where neighbours in a step, which lie `stride` apart, come from. */
function sourcesOf([step, stride]: Along): Along[] {
  const { kind, args, shape } = step;
  switch (kind) {
    case 'view': {
      const dense = denseStrides(shape);
      const axis = dense.findIndex((each, at) => each <= stride && stride < each * shape[at]);
      return [[args[0], (step.layout.strides[axis] * stride) / dense[axis]]];
    }
    case 'matmul': {
      const [[rows, cols], terms] = [shape.slice(-2), lastOf(args[0])];
      const left: Along = [args[0], (stride / cols) * terms];
      if (stride < cols) return [[args[1], stride * terms]];
      return stride < rows * cols ? [left] : [left, [args[1], (stride / rows) * terms]];
    }
    case 'cat':
    case 'indexSelect':
      return (kind === 'cat' ? args : args.slice(0, 1)).map((arg) => {
        const inner = elementCount(arg.shape.slice(step.axis + 1));
        const own = elementCount(shape) / elementCount(shape.slice(0, step.axis));
        if (stride < inner || (kind === 'cat' && stride < own)) return [arg, stride];
        // In a sweep, a table counts up.
        if (stride === inner && stride < own && tablesOf(step).length > 0) return [arg, stride];
        return [arg, stride < own ? 0 : (stride / own) * inner * arg.shape[step.axis]];
      });
    default:
      // A reduction's argument has one more axis, at the end.
      return args.map((arg) => [arg, (stride * elementCount(arg.shape)) / elementCount(shape)]);
  }
}

/** The float inputs that change along a step's last axis, each with the distance between its elements along it. */
export function inputsAlong(last: Step): Map<Step, number> {
  const strides = new Map<Step, number>(lastOf(last) > 1 ? [[last, 1]] : []);
  // A Map's iterator also visits what is added on the way.
  for (const along of strides) {
    for (const [source, stride] of sourcesOf(along)) {
      if (stride >= 1 && !source.isInteger && !strides.has(source)) strides.set(source, stride);
    }
  }
  return new Map([...strides].filter(([{ kind }]) => kind === 'input'));
}
