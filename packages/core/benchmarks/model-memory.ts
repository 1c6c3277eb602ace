// Runs `opdiff model` on real-size presets, and prints the peak memory of all its processes together. Linux only.
// Usage: npm run benchmark:memory [-- the arguments of one `opdiff model` run]
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';

const CLI = 'dist/cli.js';
const SAMPLE_MS = 50;
const TICKS_A_SECOND = 100;
const firstLayers = (count: number): string[] => ['--layers', [...new Array(count).keys()].join()];
const RUNS = [
  ['qwen3.5-0.8b', '--w-type', 'q4_k_m', '--prompt-length', '8'],
  ['deepseek-v4-flash', '--layers', '2', '--prompt-length', '2'],
  ...[4, 8, 16].map((count) => ['lfm2-350m', '--w-type', 'q8_0', '--prompt-length', '1', ...firstLayers(count)]),
];

interface Usage {
  readonly now: number;
  readonly peak: number;
  readonly seconds: number;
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
  return { now: gibibytes('VmRSS'), peak: gibibytes('VmHWM'), seconds: (user + system) / TICKS_A_SECOND };
}

async function measure(args: readonly string[]): Promise<void> {
  const child = spawn(process.execPath, [CLI, 'model', ...args, '--backend', 'cpu'], { stdio: 'ignore' });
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
}

for (const args of process.argv.length > 2 ? [process.argv.slice(2)] : RUNS) await measure(args);
