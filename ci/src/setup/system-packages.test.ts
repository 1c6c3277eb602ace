import { expect, test } from 'vitest';
import { meetNeeds, NEEDS_TO_RUN, NEEDS_TO_TEST, type SetupHost } from './system-packages.ts';

const INSTALL = 'apt-get install -y --no-install-recommends';

/** A machine on which only these programs work, and which records what is done to it. */
function setUp(programs, { needs = NEEDS_TO_RUN, installs = true, ...traits } = {}) {
  const ran = [];
  const said = [];
  const machine: SetupHost = {
    platform: 'linux',
    isRoot: true,
    env: {},
    ask: ([program]) => programs[program],
    run: (command) => ran.push(command.join(' ')) > 0 && installs,
    say: (line) => said.push(line),
    ...traits,
  };
  meetNeeds(needs, machine);
  return { ran, said: said.join('\n') };
}

const complete = { 'apt-get': '', 'google-chrome': '', '/sbin/ldconfig': 'libvulkan.so.1 (libc6,x86-64)' };

test('a machine that has everything is left alone', () => {
  expect(setUp(complete)).toEqual({ ran: [], said: '' });
});

test('root gets what is missing, and only that', () => {
  expect(setUp({ 'apt-get': '' }).ran).toEqual(['apt-get update', `${INSTALL} chromium libvulkan1`]);
  expect(setUp({ ...complete, '/sbin/ldconfig': 'libc.so.6' }).ran.at(-1)).toBe(`${INSTALL} libvulkan1`);
  expect(setUp(complete, { needs: NEEDS_TO_TEST }).ran.at(-1)).toBe(`${INSTALL} python3-numpy cargo`);
});

test('another user is told the one command', () => {
  const { ran, said } = setUp({ 'apt-get': '' }, { isRoot: false });
  expect(ran).toEqual([]);
  expect(said).toContain(`sudo ${INSTALL} chromium libvulkan1`);
});

test('a failed install and a system without apt go on, and say what is missing', () => {
  expect(setUp({ 'apt-get': '' }, { installs: false }).said).toContain('going on without Chromium and the Vulkan');
  expect(setUp({})).toEqual({ ran: [], said: expect.stringContaining("your system's package manager") });
});
