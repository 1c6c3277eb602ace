import { visible } from '@opdiff/core/commands/front';
import type { Command } from 'commander';
import { BackendSet } from '../backend-set.ts';
import { addBackendOptions, type BackendFlags, requiredBackends } from '../options.ts';
import { showStatus } from '../terminal.ts';

async function doctor(flags: BackendFlags): Promise<void> {
  const { checkBackends, checkMachine } = await import('@opdiff/core/commands/doctor');
  const set = new BackendSet(flags);
  showStatus('starting each backend');
  const checking = Promise.all([checkMachine(), checkBackends(set.backends)]);
  const [machine, backends] = await checking.finally(() => set.finish());
  const checks = [...machine, ...backends];
  const width = Math.max(...checks.map(({ subject }) => subject.length));
  for (const { subject, found, text } of checks) {
    console.log(visible(`${found ? 'found  ' : 'MISSING'}  ${subject.padEnd(width)}  ${text}`));
  }
  if (requiredBackends(flags) && backends.some(({ found }) => !found)) process.exitCode = 3;
}

export function register(program: Command): void {
  const command = program.command('doctor').description('show what this machine has, what it lacks, and how to get it');
  addBackendOptions(command).action(doctor);
}
