import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { DeviceHung } from './errors.ts';
import { asOwnWork, Session } from './session.ts';

beforeEach(() => void vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] }));
afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

test("the harness's own work does not count against a device's limit, and waiting does", async () => {
  const now = vi.spyOn(performance, 'now');
  const session = await Session.open({
    source: 'mute',
    name: 'mute',
    start: async () => ({ support() {}, async close() {} }),
  });
  const hung = vi.fn();
  session.use(500, () => new Promise(() => {})).catch(hung);

  for (let piece = 0; piece < 20; piece++) {
    now.mockReturnValue(0);
    asOwnWork(() => now.mockReturnValue(100));
    await vi.advanceTimersByTimeAsync(100);
  }
  expect(hung).not.toHaveBeenCalled();
  await vi.advanceTimersByTimeAsync(600);
  expect(hung).toHaveBeenCalledWith(expect.any(DeviceHung));
});
