const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

const unfinished = new Set<() => void>();

function undoAll(): void {
  for (const undo of [...unfinished].reverse()) undo();
}

/** A signal that nothing else handles ends the process with no `exit` event. */
function onSignal(name: NodeJS.Signals): void {
  if (process.listenerCount(name) > 0) return;
  undoAll();
  process.kill(process.pid, name);
}

/**
 * Calls `undo` if `work` throws, or if the process ends first. It listens for signals only meanwhile, because with a
 * listener Ctrl-C has to wait for the event loop. signal-exit does not fit: it makes a file size limit fatal.
 */
export async function allOrNothing(work: () => Promise<void>, undo: () => void): Promise<void> {
  if (unfinished.size === 0) {
    process.on('exit', undoAll);
    for (const name of SIGNALS) process.prependOnceListener(name, onSignal);
  }
  unfinished.add(undo);
  try {
    await work();
  } catch (error) {
    undo();
    throw error;
  } finally {
    unfinished.delete(undo);
    if (unfinished.size === 0) {
      process.off('exit', undoAll);
      for (const name of SIGNALS) process.off(name, onSignal);
    }
  }
}
