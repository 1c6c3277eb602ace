import type { BackendModule } from '@opdiff/backends/module';
import { DEVICE_RULES, nameFromPath, validateExport } from '@opdiff/backends/validate-module';
import type { Engine, EngineDevices } from '@opdiff/contracts/adapter';
import { UsageError } from '@opdiff/harness/errors';
import { OPERAND_PRECISIONS } from '@opdiff/harness/precision';
import { FUNCTION, mustBe, needed, oneOf } from '@opdiff/harness/validate';

export type AnyEngine = Engine<keyof EngineDevices>;

const EXAMPLE = "export default { kind: 'webgpu', load({ device, capacity }) { … } }";
const RULES = {
  ...DEVICE_RULES,
  precision: oneOf(OPERAND_PRECISIONS),
  load: needed(mustBe(`a function: ${EXAMPLE}`, (load) => typeof load === 'function')),
  counters: FUNCTION,
};

/** A user's engine, and a backend without kernels that starts the device which it needs. */
export function validateEngine(exported: unknown, path: string): { engine: AnyEngine; module: BackendModule } {
  if (Object(exported).ops !== undefined) {
    throw new UsageError(`${path} has ops, so it is a backend: give it to --backend`);
  }
  validateExport(exported, path, RULES, EXAMPLE);
  const engine = exported as AnyEngine;
  const { name = nameFromPath(path), kind, features } = engine;
  return { engine, module: { name, kind, features, ops: {} } };
}
