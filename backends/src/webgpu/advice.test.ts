import { expect, test } from 'vitest';
import { loadFailureAdvice, noAdapterAdvice, noFeatureAdvice } from './advice.ts';

test.each([
  ['darwin', 'arm64', '24.6.0', 'dlopen(dawn.node, 0x0001): Symbol not found', 'needs macOS 26'],
  ['darwin', 'arm64', '25.0.0', 'dlopen(dawn.node, 0x0001): not a mach-o file', 'Reinstall'],
  ['linux', 'x64', '5.4.0', "libc.so.6: version `GLIBC_2.34' not found (required by dawn.node)", 'needs glibc 2.34'],
  ['linux', 'x64', '6.1.0', "libstdc++.so.6: version `GLIBCXX_3.4.30' not found", 'libstdc++ of GCC 12'],
  ['linux', 'x64', '6.1.0', 'Error loading shared library ld-linux-x86-64.so.2', 'not musl'],
  ['linux', 'x64', '6.1.0', 'dawn.node: file too short', 'Reinstall'],
  ['linux', 'riscv64', '6.1.0', "Cannot find module 'dawn.node'", 'no build for linux-riscv64'],
  ['win32', 'arm64', '10.0.26100', 'The specified module could not be found.\r\ndawn.node', 'VCRedist.2015+.arm64'],
  ['win32', 'x64', '10.0.26100', "Cannot find module 'webgpu'\nRequire stack:", 'Reinstall'],
] as const)('on %s-%s %s, %j gets the advice %j', (platform, arch, release, message, advice) => {
  const text = loadFailureAdvice(message, { platform, arch, release });
  expect(text).toContain(`(${message.split(/[\r\n]/)[0]})`);
  expect(text).toContain(advice);
});

test.each(['linux', 'darwin', 'win32'] as const)(
  'of all systems only Linux is sent to its packages: %s',
  (platform) => {
    expect(noAdapterAdvice(platform).includes('apt-get')).toBe(platform === 'linux');
    expect(noFeatureAdvice(true, platform).includes('lavapipe')).toBe(platform === 'linux');
  },
);
