import { messageOf } from '@opdiff/harness/errors';
import { Unsupported } from '@opdiff/harness/program/select-kernel';
import type { PagedCapture, Paging } from '../adapter.ts';
import type { ContractCheck } from '../check.ts';
import { Breach, firstDifference, floatsFrom, outputFrom } from '../driver.ts';

const PAGING: Paging = { blocks: 5, blockSize: 4, table: [3, 0, 4] };
/** It moves only the block that the next position is written to. */
const CHANGED_TABLE = [3, 2, 4];
/** Into the second block. */
const CHANGE_AT = 5;

async function expectRefusal(check: ContractCheck, capture: PagedCapture): Promise<void> {
  const before = floatsFrom('readCache()', await capture.readCache());
  if (before.every((value) => value === 0)) throw new Breach(`the paged cache is empty after ${CHANGE_AT} positions`);
  let refusal: unknown;
  try {
    await capture.replay(CHANGE_AT, [...CHANGED_TABLE]);
  } catch (error) {
    refusal = error;
  }
  if (refusal === undefined) throw new Breach('a capture was replayed with a changed block table, and raised no error');
  if (!(refusal instanceof Error && refusal.name === 'RequiresRecapture')) {
    throw new Breach(`a changed block table must raise an error named RequiresRecapture, not: ${messageOf(refusal)}`);
  }
  const after = floatsFrom('readCache()', await capture.readCache());
  check.expectSame('the refused replay has changed the cache', after, before, 'cache');
}

async function compareSteps(check: ContractCheck, captured: PagedCapture, twin: PagedCapture): Promise<void> {
  let previous: Float32Array = new Float32Array();
  for (let position = 0; position <= CHANGE_AT; position++) {
    if (position === CHANGE_AT) await expectRefusal(check, captured);
    const replayed = outputFrom('replay()', await captured.replay(position, [...PAGING.table]));
    const direct = outputFrom('direct()', await twin.direct(position, [...PAGING.table]));
    check.expectSame(`at position ${position} the paged replay differs from the direct step`, replayed, direct, 'y');
    if (firstDifference('y', replayed, previous) === undefined) {
      throw new Breach(`the paged block gives the same output at positions ${position - 1} and ${position}`);
    }
    previous = replayed;
  }
}

/** A captured paged block follows the position, and refuses a changed block table without touching its cache. */
export async function checkPagedCapture(check: ContractCheck): Promise<void> {
  const { model } = check;
  if (model.capturePaged === undefined) return check.omit('paged', 'the engine has no capturePaged()');
  const captures: PagedCapture[] = [];
  try {
    while (captures.length < 2) captures.push(await model.capturePaged(structuredClone(PAGING)));
    await compareSteps(check, captures[0], captures[1]);
  } catch (error) {
    if (!(error instanceof Unsupported)) throw error;
    check.omit('paged', error.message);
  } finally {
    for (const capture of captures) await capture.dispose?.();
  }
}
