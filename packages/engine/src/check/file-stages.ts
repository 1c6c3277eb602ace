import { isNarrow } from '@opdiff/harness/dtype';
import { type Graph, type Stage, stagesOf } from '@opdiff/harness/program/graph';
import { type Tensor, tensorOfValues } from '@opdiff/harness/tensor';
import { GREEDY, GREEDY_LOGITS, type ModelGraph, type Part } from '../model.ts';
import { deepseekSetting } from './deepseek-precision.ts';
import { type EnginePrecision, settingOfEngine } from './engine-precision.ts';
import type { CheckPlan, ModelPass } from './plan.ts';
import type { Continuation, StageFile } from './stage-file.ts';
import type { ObservedStages, PartRun, StageSource } from './stage-source.ts';

export function promptStages(graph: Graph): Stage[] {
  return stagesOf(graph).filter(({ name, internal }) => !internal && name !== GREEDY && name !== GREEDY_LOGITS);
}

/** Another engine under the layer check: its stages for the prompt, and its logits and choice for each step. */
export class FileStages implements StageSource {
  readonly name: string;
  readonly setting: StageSource['setting'];
  readonly hint: string | undefined;
  private readonly file: StageFile;
  private readonly plan: CheckPlan;
  private readonly continuation: Continuation;

  /** Throws a `UsageError` if a tensor has a stage's name but not its shape. */
  constructor(name: string, file: StageFile, plan: CheckPlan, continuation: Continuation, precision: EnginePrecision) {
    this.name = name;
    this.file = file;
    this.plan = plan;
    this.continuation = continuation;
    const setting = precision === 'deepseek' ? deepseekSetting(plan.model.config) : settingOfEngine(precision);
    this.setting = { source: 'engine', ...setting };
    const parts = ['embedding', ...plan.model.layers, 'head'] as const;
    const stages = parts.flatMap((part) => promptStages(plan.graph(part, plan.passes[0])));
    const narrow = stages.map((stage) => file.typeOf(stage)).find((dtype) => dtype !== undefined && isNarrow(dtype));
    const advice = `the file holds ${narrow}: if the engine also computes in it, add --precision ${narrow}`;
    this.hint = narrow && precision === 'f32' ? advice : undefined;
  }

  graph(part: Part, pass: ModelPass): ModelGraph {
    return this.plan.graph(part, pass);
  }

  async observe({ graph, pass: { index } }: PartRun): Promise<ObservedStages> {
    const stages = new Map<string, Tensor | undefined>();
    for (const stage of index === 0 ? promptStages(graph) : []) stages.set(stage.name, await this.file.read(stage));
    const { tokens, hasTokens, logits } = this.continuation;
    if (hasTokens && index < tokens.length) stages.set(GREEDY, tensorOfValues('i32', [1], [tokens[index]]));
    if (logits && index < tokens.length) {
      const { vocab } = this.plan.model.config;
      stages.set(GREEDY_LOGITS, {
        ...logits,
        shape: [1, vocab],
        data: logits.data.subarray(index * vocab, (index + 1) * vocab),
      });
    }
    return { stage: ({ name }) => stages.get(name) };
  }
}
