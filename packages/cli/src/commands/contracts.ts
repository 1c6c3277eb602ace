import type { Config } from '@opdiff/core/api/config';
import { type Command, InvalidArgumentError } from 'commander';
import { addSuiteOptions, type SuiteFlags } from '../options.ts';
import { repeatable } from '../parsers.ts';
import { runSuiteCommand } from '../suite-command.ts';

const HELP = `
Contracts:
  prefill_readback  prefill from embedding frames reads back once: the full logits
  steady_decode     a warm greedy token allocates nothing, submits once and reads 4 bytes
  device_greedy     the device's choice is the argmax of the logits
  prefill_steps     prefill equals token steps, and prefill in chunks
  replay            a captured step equals the direct step, bit for bit
  state             sequences are independent, reset is complete, a full cache is an error
  leaks             live device bytes stay flat, and are freed by dispose`;

type Budgets = NonNullable<Config['budgets']>;

interface ContractFlags extends SuiteFlags {
  readonly contract?: readonly string[];
  readonly budget?: Budgets;
  readonly wType?: string;
}

function addBudget(text: string, earlier: Budgets = {}): Budgets {
  const [, contract, counter, most] = /^(\w+)\.(\w+)=(\d{1,15})$/.exec(text) ?? [];
  if (most === undefined) {
    throw new InvalidArgumentError('Give CONTRACT.COUNTER=N, such as steady_decode.submissions=8.');
  }
  return { ...earlier, [contract]: { ...earlier[contract], [counter]: Number(most) } };
}

async function run(model: string | undefined, flags: ContractFlags): Promise<void> {
  const { backend, engine: engines, contract: contracts, budget: budgets, wType: weightFormat, fill } = flags;
  const options = { models: model === undefined ? [] : [model], contracts, budgets, engines, weightFormat, fill };
  const sources = engines ? [...(backend ?? []), ...engines] : backend;
  await runSuiteCommand({ ...flags, backend: sources, models: [model] }, async () =>
    (await import('@opdiff/core/suites/contracts')).contractSuite(options),
  );
}

export function register(program: Command): void {
  const command = program
    .command('contracts')
    .description('count readbacks and allocations, and check replay and state, while a model runs')
    .argument('[model]', 'a Hugging Face folder, a GGUF file or a preset (default: the tiny presets)')
    .option('--engine <engine>', 'a module with an engine of your own, or exec:COMMAND; repeatable', repeatable)
    .option('--contract <name>', 'run only this contract; repeatable', repeatable)
    .option('--budget <contract.counter=n>', 'replace or add a budget; repeatable', addBudget)
    .option('--w-type <format>', "the format of a preset's matrices, such as bf16, q8_0 or q4_k_m (default: f32)")
    .option('--fill', 'take the ops that a backend lacks from the built-in one of its kind')
    .addHelpText('after', HELP);
  addSuiteOptions(command).action(run);
}
