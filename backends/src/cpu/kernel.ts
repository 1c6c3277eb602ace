import { byteLength, type FloatType, scalesOf } from '@opdiff/harness/dtype';
import { SCALE_TYPES } from '@opdiff/harness/quant/scaled-formats';
import type { OpName } from '@opdiff/ops/index';
import { bindable, type HostArray, type HostFunction, type HostOperands } from '../host/kernel.ts';
import type { KernelContext } from '../module.ts';
import type { OpOperands, OpParams } from '../op-types.ts';
import { type RowType, StoredRows } from './formats/rows.ts';

type Task = () => void;

interface DenseLayout {
  /** The length of the last axis. An operand that may be padded needs it. */
  readonly width?: number;
  /** What an operand that is not f32 holds. Default: `act_type`. */
  readonly type?: RowType;
}

/** Gives a kernel its operands as dense f32, through scratch copies where they are narrower or padded. */
export class CpuOperands<Name extends string> {
  private readonly arrays: HostOperands;
  private readonly strides: KernelContext['strides'];
  private readonly activationType: FloatType;
  private readonly loads: Task[] = [];
  private readonly stores: Task[] = [];

  constructor(arrays: HostOperands, { strides }: KernelContext, activationType: FloatType) {
    this.arrays = arrays;
    this.strides = strides;
    this.activationType = activationType;
  }

  input(name: Name, layout?: DenseLayout): Float32Array {
    return this.dense(name, layout, { load: true, store: false });
  }

  output(name: Name, layout?: DenseLayout): Float32Array {
    return this.dense(name, layout, { load: false, store: true });
  }

  updated(name: Name, layout?: DenseLayout): Float32Array {
    return this.dense(name, layout, { load: true, store: true });
  }

  indices(name: Name): Int32Array {
    return this.stored(name) as Int32Array;
  }

  /** For weights and caches, which are too large to copy. */
  rows(name: Name, type: RowType, width: number): StoredRows {
    return this.storedRows(name, type, width, this.strides[name].at(-2) ?? width);
  }

  stored(name: Name): HostArray {
    const array = this.arrays[name];
    if (array === undefined) throw new Error(`the operand ${name} is missing`);
    return array;
  }

  /** The kernel's task, between the copies in and out. */
  around(task: Task): Task {
    const tasks = [...this.loads, task, ...this.stores];
    if (tasks.length === 1) return task;
    return () => {
      for (let i = 0; i < tasks.length; i++) tasks[i]();
    };
  }

  /** With the scale operands that its type has. */
  private storedRows(name: Name, type: RowType, width: number, stride: number): StoredRows {
    const array = this.stored(name);
    const scales = scalesOf(type).map((scale) => {
      const [operand, scaleType] = [`${name}_${scale.name}` as Name, SCALE_TYPES[scale.name]];
      const scaleWidth = this.strides[operand].at(-2) as number;
      const { read } = this.rows(operand, scaleType === 'act_type' ? this.activationType : scaleType, scaleWidth);
      return { ...scale, width: scaleWidth, read };
    });
    const matrixElements = this.strides[name].at(-3) ?? array.byteLength / byteLength(type, 1);
    return new StoredRows(array, type, width, stride, scales, matrixElements / stride);
  }

  private dense(name: Name, layout: DenseLayout | undefined, copies: { load: boolean; store: boolean }): Float32Array {
    const array = this.stored(name);
    const width = layout?.width ?? array.length;
    const stride = layout?.width === undefined ? width : (this.strides[name].at(-2) ?? width);
    if (array instanceof Float32Array && stride === width) return array;
    const type = array instanceof Float32Array ? 'f32' : (layout?.type ?? this.activationType);
    const rows = this.storedRows(name, type, width, stride);
    const count = array.length / stride;
    const scratch = new Float32Array(count * width);
    if (copies.load) {
      this.loads.push(() => {
        for (let row = 0; row < count; row++) rows.read(row, scratch, row * width);
      });
    }
    if (copies.store) {
      this.stores.push(() => {
        for (let row = 0; row < count; row++) rows.write(row, scratch, row * width);
      });
    }
    return scratch;
  }
}

export type OperandsOf<Op extends OpName> = CpuOperands<keyof OpOperands<Op, unknown> & string>;

/**
 * A kernel in two steps. `prepare` runs once for each call in a program, and takes its operands and scratch memory.
 * The task that it returns runs every time, allocates nothing, and reads varying params from `params` afresh.
 */
export function cpuKernel<Op extends OpName>(
  prepare: (operands: OperandsOf<Op>, params: OpParams<Op>) => Task,
): HostFunction {
  return bindable((arrays, params, context) => {
    const operands: OperandsOf<Op> = new CpuOperands(arrays, context, params.act_type as FloatType);
    return operands.around(prepare(operands, params as OpParams<Op>));
  });
}
