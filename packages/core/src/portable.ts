// The part of the package `opdiff` that also runs in a browser.
export type { GpuKernel, GpuThread } from '@opdiff/backends/webgl/types';
export type { Engine, EngineModel, EngineSequence, LoadRequest, PagedCapture, Paging } from '@opdiff/contracts/adapter';
export type { HostMemory } from '@opdiff/contracts/meter/host-memory';
export type { Counter, Counts, DeviceMeter, Usage } from '@opdiff/contracts/meter/meter';
export { meterWebGlContext } from '@opdiff/contracts/meter/webgl';
export { meterGpuDevice } from '@opdiff/contracts/meter/webgpu';
export { BackendAbsent, UsageError } from '@opdiff/harness/errors';
export { FormulaSpec } from '@opdiff/harness/formula/formula-spec';
export { arange, cat, type FormulaTensor } from '@opdiff/harness/formula/tensor';
export type {
  FormulaCase,
  FormulaFamily,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
} from '@opdiff/harness/formula/types';
export {
  type EdgeCase,
  type Family,
  type FaultOf,
  type InputsOf,
  OpSpec,
  type OutputsOf,
} from '@opdiff/harness/op-spec';
export type { OperandTable } from '@opdiff/harness/operand';
export type { ParamsOf } from '@opdiff/harness/params';
export type { Arithmetic, Precision } from '@opdiff/harness/precision';
export { exitStatus, type Finding, type Report, type Result } from '@opdiff/harness/report';
export { valuesOf } from '@opdiff/harness/tensor';
export type { Config } from './api/config.ts';
export { type BackendDefinition as Backend, defineBackend, type Kernel } from './api/define-backend.ts';
export { bounds, draw, param } from './api/spec-tools.ts';
export { type WgslKernel, type WgslOptions, wgsl } from './api/wgsl.ts';
