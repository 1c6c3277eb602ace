// Measures `opdiff model` with all its processes, from /proc.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';

const CLI = 'dist/cli.js';
const SAMPLE_MS = 50;
const TICKS_A_SECOND = 100;

interface Usage {
  readonly now: number;
  readonly peak: number;
  readonly seconds: number;
  /** From files and pipes, whether cached or not. */
  readonly bytesRead: number;
}

/** Nothing, for a process that has just ended. */
function procFile(pid: string, name: string): string {
  try {
    return readFileSync(`/proc/${pid}/${name}`, 'utf8');
  } catch {
    return '';
  }
}

function family(pid: string): string[] {
  const children = procFile(pid, `task/${pid}/children`).split(' ').filter(Boolean);
  return [pid, ...children.flatMap(family)];
}

/** `peak` is the kernel's own high-water mark, which sampling cannot miss. */
function usageOf(pid: string): Usage {
  const status = procFile(pid, 'status');
  const gibibytes = (key: string): number => Number(new RegExp(`${key}:\\s*(\\d+)`).exec(status)?.[1] ?? 0) / 2 ** 20;
  const [user, system] = procFile(pid, 'stat')
    .replace(/^.*\) /s, '')
    .split(' ')
    .slice(11, 13)
    .map(Number);
  const bytesRead = Number(/rchar:\s*(\d+)/.exec(procFile(pid, 'io'))?.[1] ?? 0);
  return { now: gibibytes('VmRSS'), peak: gibibytes('VmHWM'), seconds: (user + system) / TICKS_A_SECOND, bytesRead };
}

/** Runs it on the cpu backend, and prints the figures. `output` says what becomes of its report and progress. */
export async function measure(args: readonly string[], output: 'ignore' | 'inherit' = 'ignore'): Promise<void> {
  const child = spawn(process.execPath, [CLI, 'model', ...args, '--backend', 'cpu'], { stdio: output });
  const latest = new Map<string, Usage>();
  let together = 0;
  const timer = setInterval(() => {
    const alive = family(String(child.pid))
      .map((pid) => [pid, usageOf(pid)] as const)
      .filter(([, { now }]) => now > 0);
    for (const [pid, usage] of alive) latest.set(pid, usage);
    together = Math.max(
      together,
      alive.reduce((total, [, { now }]) => total + now, 0),
    );
  }, SAMPLE_MS);
  const [status] = await once(child, 'exit');
  clearInterval(timer);
  const total = (key: keyof Usage): number => [...latest.values()].reduce((sum, usage) => sum + usage[key], 0);
  const memory = `${together.toFixed(2)} GiB at once, ${total('peak').toFixed(2)} GiB as the sum of each process's peak`;
  console.log(`${args.join(' ')}\n  exit ${status}, ${memory}, ${total('seconds').toFixed(0)} CPU-seconds`);
  console.log(`  ${((latest.get(String(child.pid))?.bytesRead ?? 0) / 1e9).toFixed(2)} GB read by the main process`);
  if (status !== 0) process.exitCode = 1;
}
