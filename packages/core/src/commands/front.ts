// What the command line needs of the harness, which it may not import.
export { ADAPTER_VARIABLE } from '@opdiff/backends/webgpu/adapter-choice';
export { DRIVER_VARIABLES } from '@opdiff/backends/webgpu/drivers';
export type { Backend } from '@opdiff/harness/device';
export { BackendAbsent, UsageError } from '@opdiff/harness/errors';
export { fileProblem } from '@opdiff/harness/node/file-problem';
export { isStdout, removeDrafts } from '@opdiff/harness/node/output';
export { exitStatus, LEVELS, type Level, type Report, type Shard } from '@opdiff/harness/report';
export { unknownName } from '@opdiff/harness/suggest';
export { visible } from '@opdiff/reports/words';
