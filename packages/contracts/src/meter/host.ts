import type { BufferId, Device, Program, ProgramId } from '@opdiff/harness/device';
import { Ledger } from './ledger.ts';
import type { DeviceMeter } from './meter.ts';

/** Counts what is done on a host backend's device. A run is a submission, and a prepared program a pipeline. */
export function meterHostDevice(device: Device): DeviceMeter {
  const ledger = new Ledger();
  /** The caller until it releases the buffer, and each program that uses it. */
  const holders = new Map<BufferId, number>();
  const programs = new Map<ProgramId, { readonly launches: number; readonly buffers: readonly BufferId[] }>();

  const changeHolders = (buffer: BufferId, change: number): void => {
    const count = (holders.get(buffer) ?? 0) + change;
    holders.set(buffer, count);
    if (count > 0) return;
    holders.delete(buffer);
    ledger.free(buffer);
  };
  const remember = (id: ProgramId, { calls }: Program): void => {
    const buffers = calls.flatMap(({ operands }) => Object.values(operands).map(({ buffer }) => buffer));
    programs.set(id, { launches: calls.length, buffers });
    for (const buffer of buffers) changeHolders(buffer, 1);
  };

  ledger.watch(device, {
    allocate(buffer: BufferId, _dtype: string, bytes: number) {
      changeHolders(buffer, 1);
      ledger.allocate(buffer, bytes);
    },
    release: (_: undefined, buffer: BufferId) => changeHolders(buffer, -1),
    write: (_: undefined, _buffer: BufferId, _offset: number, bytes: Uint8Array) => ledger.upload(bytes.length),
    read: (_: unknown, _buffer: BufferId, _offset: number, length: number) => ledger.readback(length),
    prepare(prepared: Promise<ProgramId>, program: Program) {
      ledger.add('pipelines');
      // The caller hears of a failure through the same promise.
      prepared.then((id) => remember(id, program)).catch(() => {});
    },
    run(_: unknown, id: ProgramId) {
      ledger.add('submissions');
      ledger.add('dispatches', programs.get(id)?.launches ?? 0);
    },
    discard(_: undefined, id: ProgramId) {
      for (const buffer of programs.get(id)?.buffers ?? []) changeHolders(buffer, -1);
      programs.delete(id);
    },
  });
  return ledger;
}
