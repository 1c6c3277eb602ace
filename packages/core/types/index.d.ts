// For TypeScript 5, which has no WebGPU types. From 6 on it has its own, and these would clash with them.
/// <reference types="@webgpu/types" />
export * from '../../../dist/index.js';
