import { BLOCKS, byteLength } from '@opdiff/harness/dtype';
import { stridesOf } from '@opdiff/harness/view';
import type { GpuOperand } from '../widener.ts';
import type { Arrangement, Piece } from './arrange.ts';
import type { BufferPool } from './buffer-pool.ts';
import type { Variable } from './reflect.ts';
import { restride, type Strided } from './restride.ts';
import type { ShaderCall } from './shader-call.ts';

/**
 * Operands that the shader gets in a buffer of another layout. All that it can write there is copied back, inputs and
 * the guard band behind the last operand too, so that a stray write shows as it would in the operands' own buffers.
 */
export class Staged {
  readonly binding: GpuOperand;
  private readonly call: ShaderCall;
  private readonly pool: BufferPool;
  private readonly pieces: readonly Piece[];
  /** What lies behind the last operand. It is empty unless this run lets writes reach guard bands. */
  private readonly guard: GpuOperand;

  /** Copies them in. Outputs too, so that an element that is never written keeps its garbage. */
  constructor(call: ShaderCall, pool: BufferPool, { pieces, bytes }: Arrangement, variable: Variable) {
    this.call = call;
    this.pool = pool;
    this.pieces = pieces;
    const { encoder, widener } = call.context;
    const last = this.operandOf(pieces[pieces.length - 1]);
    const end = last.offset + last.size;
    const isWidened = variable.isWritable && pieces.some((piece) => widener.outputs.includes(this.operandOf(piece)));
    this.guard = { buffer: last.buffer, offset: end, size: isWidened ? last.buffer.size - end : 0 };
    this.binding = pool.take(variable.isUniform ? Math.max(bytes, variable.minBytes) : bytes, this.guard.size);
    const { buffer, size } = this.binding;
    encoder.clearBuffer(buffer, 0, size);
    for (const piece of pieces) this.copy(piece, 'in');
    if (!isWidened) return;
    encoder.copyBufferToBuffer(last.buffer, end, buffer, size, this.guard.size);
    widener.outputs = [...widener.outputs, this.binding];
  }

  copyBack(): void {
    const { encoder, call } = this.call.context;
    const written = call.writes.map((name) => this.call.operands[name]?.buffer);
    for (const piece of this.pieces) {
      // Under `in_place`, an input must not be put back over the output.
      if (call.writes.includes(piece.name) || !written.includes(this.operandOf(piece).buffer)) this.copy(piece, 'out');
    }
    const { buffer, offset, size } = this.guard;
    if (size > 0) encoder.copyBufferToBuffer(this.binding.buffer, this.binding.size, buffer, offset, size);
  }

  private operandOf({ name }: Piece): GpuOperand {
    return this.call.operands[name] as GpuOperand;
  }

  private copy(piece: Piece, way: 'in' | 'out'): void {
    const { dtype, shape } = piece.view;
    const block = BLOCKS[dtype];
    const last = shape.length - 1;
    // The last axis goes block by block.
    const inBytes = (strides: readonly number[]): number[] =>
      strides.map((stride, axis) => (axis === last ? stride * block.bytes : byteLength(dtype, stride)));
    const blocks = {
      shape: shape.map((size, axis) => (axis === last ? size / block.elements : size)),
      blockBytes: block.bytes,
    };
    const own: Strided = { binding: this.operandOf(piece), start: 0, steps: inBytes(stridesOf(piece.view)) };
    const staged: Strided = { binding: this.binding, start: piece.start, steps: inBytes(piece.strides) };
    const [src, dst] = way === 'in' ? [own, staged] : [staged, own];
    restride(this.call.context, blocks, src, dst, (words) => this.pool.upload(words));
  }
}
