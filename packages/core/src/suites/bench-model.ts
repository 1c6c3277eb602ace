import { RemoteDevice } from '@opdiff/backends/remote/remote-device';
import { benchModel } from '@opdiff/engine/bench';
import type { BenchCollector } from '@opdiff/harness/bench/record';
import type { Device } from '@opdiff/harness/device';
import { withModel } from '../models/open.ts';
import { type ModelOptions, promptFor } from '../models/options.ts';
import type { RunSuite } from './run.ts';

const PROMPT_LENGTH = 850;
const GENERATED = 128;

async function countDispatches(device: Device, work: () => Promise<unknown>): Promise<number | undefined> {
  if (!(device instanceof RemoteDevice)) return undefined;
  await device.task('dispatches', 'start');
  await work();
  return (await device.task('dispatches', 'stop')) as number | undefined;
}

/** Decode and prefill on the run's backends. It rejects at once if the model is bad, or too short for the prompt. */
export async function modelBench(argument: string, given: ModelOptions, collector: BenchCollector): Promise<RunSuite> {
  const { promptLength = PROMPT_LENGTH, generate = GENERATED, weightFormat } = given;
  const options = { promptLength, generate, weightFormat };
  await withModel(argument, options, 0, async (model) => promptFor(model, options, 0));
  return (context) =>
    withModel(argument, options, context.seed, (model) => {
      const prompt = promptFor(model, options, context.seed);
      const label = [model.name, weightFormat, `${promptLength}+${generate} tokens`].filter(Boolean).join(' ');
      return benchModel(context, { model, label, prompt, generate, countDispatches }, collector);
    });
}
