// Runs `opdiff model` on real-size presets, and prints the peak memory of all its processes together. Linux only.
// Usage: node benchmarks/model-memory.mjs [the arguments of one `opdiff model` run]
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

const CLI = fileURLToPath(new URL('../dist/cli.js', import.meta.url));
const SAMPLE_MS = 50;
const TICKS_A_SECOND = 100;
const firstLayers = (count) => ['--layers', [...new Array(count).keys()].join()];
const RUNS = [
  ['qwen3.5-0.8b', '--w-type', 'q4_k_m', '--prompt-length', '8'],
  ['deepseek-v4-flash', '--layers', '2', '--prompt-length', '2'],
  ...[4, 8, 16].map((count) => ['lfm2-350m', '--w-type', 'q8_0', '--prompt-length', '1', ...firstLayers(count)]),
];

/** Nothing, for a process that has just ended. */
function procFile(pid, name) {
  try {
    return readFileSync(`/proc/${pid}/${name}`, 'utf8');
  } catch {
    return '';
  }
}

function family(pid) {
  const children = procFile(pid, `task/${pid}/children`).split(' ').filter(Boolean);
  return [pid, ...children.flatMap(family)];
}

/** `peak` is the kernel's own high-water mark, which sampling cannot miss. */
function usageOf(pid) {
  const status = procFile(pid, 'status');
  const gibibytes = (key) => Number(new RegExp(`${key}:\\s*(\\d+)`).exec(status)?.[1] ?? 0) / 2 ** 20;
  const [user, system] = procFile(pid, 'stat').split(') ').at(-1).split(' ').slice(11, 13).map(Number);
  return { now: gibibytes('VmRSS'), peak: gibibytes('VmHWM'), seconds: (user + system) / TICKS_A_SECOND };
}

async function measure(args) {
  const child = spawn(process.execPath, [CLI, 'model', ...args, '--backend', 'cpu'], { stdio: 'ignore' });
  const latest = new Map();
  let together = 0;
  const timer = setInterval(() => {
    const alive = family(child.pid)
      .map((pid) => [pid, usageOf(pid)])
      .filter(([, { now }]) => now > 0);
    for (const [pid, usage] of alive) latest.set(pid, usage);
    together = Math.max(
      together,
      alive.reduce((total, [, { now }]) => total + now, 0),
    );
  }, SAMPLE_MS);
  const [status] = await once(child, 'exit');
  clearInterval(timer);
  const total = (key) => [...latest.values()].reduce((sum, usage) => sum + usage[key], 0);
  const memory = `${together.toFixed(2)} GiB at once, ${total('peak').toFixed(2)} GiB as the sum of each process's peak`;
  console.log(`${args.join(' ')}\n  exit ${status}, ${memory}, ${total('seconds').toFixed(0)} CPU-seconds`);
}

for (const args of process.argv.length > 2 ? [process.argv.slice(2)] : RUNS) await measure(args);
