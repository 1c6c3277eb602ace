import type { Note } from '@opdiff/harness/report';
import { misspeltName } from '@opdiff/harness/suggest';
import { listSome } from '@opdiff/harness/words';
import { GREEDY, GREEDY_LOGITS, LOGITS } from '../model.ts';
import { TOKEN_IDS } from '../model-net.ts';
import { promptStages } from './file-stages.ts';
import type { CheckPlan } from './plan.ts';
import type { StageFile } from './stage-file.ts';
import type { StageResults } from './stage-results.ts';

const MAX_MISSED_NAMES = 6;
const MAX_UNKNOWN_NAMES = 40;

function withNearest(name: string, known: readonly string[]): string {
  const meant = misspeltName(name, known);
  return meant === undefined ? name : `${name} (nearest: ${meant})`;
}

/** An embedding is a table look-up, and a token can be right by luck: neither shows that an engine computes rightly. */
function isEvidence(stage: string): boolean {
  return stage.startsWith('layers.') || stage.startsWith(LOGITS) || stage === GREEDY_LOGITS;
}

/** What the check of a file of stages has left out, on either side. */
export function fileCoverage(file: StageFile, plan: CheckPlan, { entries }: StageResults): Note[] {
  const judged = [...entries].filter(([, { status }]) => status !== 'skip').map(([name]) => name);
  const stages = plan.promptGraphs().flatMap(promptStages);
  const missed = stages.filter((stage) => file.typeOf(stage) === undefined).map(({ name }) => name);
  const unknown = file.others();
  const notes: Note[] = [];
  if (!judged.some(isEvidence)) {
    const text = 'no stage of a layer was judged, nor the logits. opdiff model --dump writes them under their names';
    notes.push({ kind: 'unchecked', text });
  }
  if (missed.length > 0) {
    const text = `the file lacks ${missed.length} of the ${stages.length} stages: ${listSome(missed, MAX_MISSED_NAMES)}`;
    notes.push({ kind: 'not covered', text });
  }
  if (unknown.length > 0) {
    const known = [...stages.map(({ name }) => name), TOKEN_IDS, GREEDY, GREEDY_LOGITS];
    const names = listSome(
      unknown.map((name) => withNearest(name, known)),
      MAX_UNKNOWN_NAMES,
    );
    const examples = `Stages have names such as ${listSome(known, MAX_MISSED_NAMES)}; --dump writes them all`;
    notes.push({ kind: 'not covered', text: `these tensors name no stage, and were left: ${names}. ${examples}` });
  }
  return notes;
}
