// Another machine, as docs/export.md describes it: it knows only the folder, and its own kernels.
import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createHostDevice } from '@opdiff/backends/host/device';
import type { HostModule } from '@opdiff/backends/host/kernel';
import { openSafetensors } from '@opdiff/checkpoints/safetensors/read';
import { writeSafetensors } from '@opdiff/checkpoints/safetensors/write';
import { type ExportedCase, type Manifest, storedShape } from '@opdiff/core/export/manifest';
import { lazy } from '@opdiff/core/suites/saved-case';
import type { Device } from '@opdiff/harness/device';
import { roundUp } from '@opdiff/harness/dtype';
import { tensorOfBytes } from '@opdiff/harness/tensor';

export function manifestIn(folder: string): Manifest {
  return JSON.parse(readFileSync(join(folder, 'manifest.json'), 'utf8'));
}

async function runCase(device: Device, entry: ExportedCase, folder: string, outputs: string): Promise<void> {
  const file = await openSafetensors(join(folder, entry.file));
  const held: Record<string, { buffer: number; length: number }> = {};
  for (const { tensor, dtype } of entry.operands) {
    if (tensor in held) continue;
    const bytes = await file.readRaw(tensor);
    const words = new Uint8Array(roundUp(bytes.length, 4));
    words.set(bytes);
    held[tensor] = { buffer: device.allocate(dtype, words.length), length: bytes.length };
    device.write(held[tensor].buffer, 0, words);
  }
  await file.close();
  const views = entry.operands.map(({ name, tensor, dtype, shape, row_stride: rowStride }) => [
    name,
    { buffer: held[tensor].buffer, dtype, shape, offset: 0, rowStride },
  ]);
  const { op, kernel, params, outputs: writes } = entry;
  const program = await device.prepare({
    calls: [{ op, kernel, params, operands: Object.fromEntries(views), writes }],
  });
  await device.run(program);
  const written = entry.operands.filter(({ name }) => writes.includes(name));
  const tensors = written.map(async (operand) => {
    const { buffer, length } = held[operand.tensor];
    const bytes = (await device.read(buffer, 0, roundUp(length, 4))).subarray(0, length);
    return lazy(`output.${operand.name}`, tensorOfBytes(operand.dtype, storedShape(operand), bytes));
  });
  await writeSafetensors(join(outputs, entry.file), await Promise.all(tensors));
  device.discard(program);
  for (const { buffer } of Object.values(held)) device.release(buffer);
}

export async function runExport(module: unknown, folder: string, outputs: string): Promise<void> {
  const device = await createHostDevice(module as HostModule);
  mkdirSync(outputs, { recursive: true });
  for (const entry of manifestIn(folder).cases) await runCase(device, entry, folder, outputs);
}
