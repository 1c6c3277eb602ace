// Each export is the kernel of the op of that name. The files follow the folders of the specs.
export * from './attention.ts';
export * from './linear.ts';
export * from './movement.ts';
export * from './normalize.ts';
export * from './pointwise.ts';
export * from './quantize.ts';
export * from './recurrent.ts';
export * from './rope.ts';
export * from './routing.ts';
export * from './sampling.ts';
export * from './select.ts';
export * from './short-conv.ts';
export * from './softmax.ts';
