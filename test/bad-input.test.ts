import { expect, test } from 'vitest';
import { runCli, tempFolder } from './support/cli.ts';

test.each([
  ['rnu', /unknown command 'rnu'.*Did you mean run/s],
  ['run --bakend cpu', /unknown option '--bakend'.*Did you mean --backend/s],
  ['run --backend', /argument missing/],
  ['run --backend webgp', /unknown backend "webgp". Did you mean "webgpu"/],
  ['run --backend ./kernel.ts', /cannot find the module .\/kernel.ts.*Did you mean kernels.ts/],
  ['run --backend ./notes.txt', /notes.txt is not a module/],
  ['run --backend cpu --against cpu', /needs another backend/],
  ['run --backend cpu matvek', /unknown op "matvek". Did you mean "matvec"/],
  ['run --backend cpu --case matvec:colz=3', /unknown param "colz".*Did you mean "cols"/],
  ['run --backend cpu --case matvec:rows', /malformed case id/],
  ['run --backend cpu --case rope:head_dim=8,rotary_dim=3', /rotary_dim/],
  ['run --backend cpu --case kv_cache_append_head_major:capacity=4,cache_len=3,new_tokens=2', /capacity/],
  ['run --backend cpu --case matvec:rows=10000000,cols=1000000', /--max-bytes/],
  ['run --backend cpu --case matvec:rows=100,cols=100 --max-bytes 1k', /--max-bytes/],
  ['run --backend cpu --json notes.txt/report.json', /cannot write/],
  ['run --seed 1.5', /--seed.*whole number/],
  ['run --cases -1', /--cases.*whole number/],
  ['run --timeout 0', /--timeout.*whole number/],
  ['run --shard 0/2', /--shard.*I from 1 to N/],
  ['run --level ful', /Did you mean "full"/],
  ['list rop', /Did you mean "rope"/],
])('opdiff %s is exit 2, with one message', async (line, message) => {
  const cwd = tempFolder({ 'kernels.ts': '', 'notes.txt': '' });
  const outcome = await runCli(line.split(' '), { cwd });
  expect(outcome).toMatchObject({ status: 2, stdout: '', stderr: expect.stringMatching(message) });
  expect(outcome.stderr.match(/^error: /gm)).toHaveLength(1);
  expect(outcome.stderr).not.toMatch(/^\s+at /m);
});
