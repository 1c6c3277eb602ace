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

/** What a client has said of each set of params. A module's `supports` cannot wait, so it is asked beforehand. */
export class SupportAnswers {
  private readonly client: Client;
  private readonly ops: ReadonlySet<string>;
  private readonly known = new Map<string, Answer>();

  /** `ops` are those that the client wants to be asked about. */
  constructor(client: Client, ops: readonly string[]) {
    this.client = client;
    this.ops = new Set(ops);
  }

  async learn(op: string, candidates: readonly Params[]): Promise<void> {
    const cases = this.ops.has(op) ? candidates.filter((params) => !this.known.has(keyOf(op, params))) : [];
    if (cases.length === 0) return;
    try {
      const header = { type: 'supports', op, cases };
      const answers = await this.client.request({ header, parse: (reply) => answersIn(reply, cases.length) });
      for (const [index, params] of cases.entries()) this.known.set(keyOf(op, params), answers[index]);
    } catch (error) {
      if (error instanceof DeviceLost) throw error;
      throw new UsageError(`the client could not say what ${op} supports: ${messageOf(error)}`);
    }
  }

  of(op: string, params: Params): Answer {
    return this.ops.has(op) ? (this.known.get(keyOf(op, params)) ?? 'the client was not asked') : true;
  }
}

function keyOf(op: string, params: Params): string {
  return JSON.stringify([op, params]);
}
