import type { Accepts } from '@opdiff/harness/device';
import { DeviceLost, messageOf, UsageError } from '@opdiff/harness/errors';
import { isRecord } from '@opdiff/harness/file-text';
import type { Params } from '@opdiff/harness/params';
import type { Precision } from '@opdiff/harness/precision';
import { type Frame, WireError } from '../remote/frame.ts';
import type { Client } from './client.ts';

/** Supported, why not, supported at this precision, the params that it takes instead, or what the machine lacks. */
export type Answer = true | string | (Partial<Precision> & { readonly instead?: Accepts; readonly absent?: string });

function answersIn({ header: { answers } }: Frame, count: number): Answer[] {
  if (!Array.isArray(answers) || answers.length !== count) {
    throw new WireError(`a reply to "supports" whose "answers" does not list ${count}`);
  }
  const odd = answers.findIndex((answer) => answer !== true && typeof answer !== 'string' && !isRecord(answer));
  if (odd !== -1) throw new WireError(`the answer ${JSON.stringify(answers[odd])}: give true, a reason or a precision`);
  return answers;
}

/** What a client has said of one op's params. A module's `supports` cannot wait, so the client is asked beforehand. */
export interface SupportAnswers {
  learn(candidates: readonly Params[]): Promise<void>;
  of(params: Params): Answer;
}

export function supportAnswers(client: Client, op: string, kernel: string | undefined): SupportAnswers {
  const known = new Map<string, Answer>();
  return {
    async learn(candidates) {
      const cases = candidates.filter((params) => !known.has(JSON.stringify(params)));
      if (cases.length === 0) return;
      try {
        const header = { type: 'supports', op, kernel, cases };
        const answers = await client.request({ header, parse: (reply) => answersIn(reply, cases.length) });
        for (const [index, params] of cases.entries()) known.set(JSON.stringify(params), answers[index]);
      } catch (error) {
        if (error instanceof DeviceLost) throw error;
        throw new UsageError(`the client could not say what ${op} supports: ${messageOf(error)}`);
      }
    },
    of: (params) => known.get(JSON.stringify(params)) ?? 'the client was not asked',
  };
}
