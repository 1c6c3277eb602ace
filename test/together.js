// Runs shell commands at once, since each alone leaves a core idle. Prints each one's output whole, when it ends.
import { spawn } from 'node:child_process';

for (const command of process.argv.slice(2)) {
  const child = spawn(command, { shell: true, stdio: ['ignore', 'pipe', 'pipe'] });
  const output = [];
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (bytes) => output.push(bytes));
  child.on('close', (status) => {
    process.stdout.write(Buffer.concat(output));
    if (status === 0) return;
    console.error(`failed: ${command}`);
    process.exitCode = 1;
  });
}
