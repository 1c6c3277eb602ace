import { expect, test } from 'vitest';
import { withLastOutput } from './last-output.ts';

const stack = (frame: (depth: number) => string) => Array.from({ length: 80 }, (_, depth) => frame(depth)).join('\n');

test.each([
  {
    before: `Traceback (most recent call last):\n${stack((n) => `  File "a.py", line ${n}\n    raise ValueError(x)`)}`,
    cause: 'torch.OutOfMemoryError: CUDA out of memory',
    after: 'See the documentation',
  },
  { cause: 'Fatal Python error: Segmentation fault', after: stack((n) => `  File "error.py", line ${n} in f`) },
  {
    cause: "thread 'main' panicked at src/k.rs:7:5:\nindex out of bounds",
    after: `stack backtrace:\n${stack((n) => `  ${n}: core::error::f`)}\nnote: Some details are omitted`,
  },
  { cause: "k: k.c:9: run: Assertion `n > 0' failed.", after: stack((n) => `#${n} 0x7f in error ()`) },
  { cause: 'ggml.c:12: GGML_ASSERT(ne0 == 4) failed', after: stack((n) => `libggml.so(+0x${n})[0x7f]`) },
  {
    before: "terminate called after throwing an instance of 'c10::Error'",
    cause: 'what():  CUDA error: an illegal memory access was encountered',
    after: `Exception raised from check at a.cpp:4\n${stack((n) => `frame #${n}: c10::Error::Error()`)}`,
  },
  { cause: 'CUDA error: misaligned address', after: stack((n) => `libcuda.so(+0x${n})`) },
  {
    before: '<--- Last few GCs --->',
    cause: 'FATAL ERROR: Reached heap limit Allocation failed - JavaScript heap out of memory',
    after: stack((n) => `${String(n).padStart(2)}: 0xb8 v8::internal::V8::FatalProcessOutOfMemory()`),
  },
])('the first line keeps $cause', ({ before = '', cause, after }) => {
  const output = ['max error 0.1', before, cause, after].join('\n');
  expect(withLastOutput('it died', output).split('\n')[0]).toBe(`it died. It printed: ${cause.replace('\n', ' ')}`);
});

test('output that names no cause, or starts with it, is shown as it is', () => {
  expect(withLastOutput('it died', 'one\ntwo\n')).toBe('it died. Its last output:\none\ntwo');
  expect(withLastOutput('it died', 'Error: no\n  at f')).toBe('it died. Its last output:\nError: no\n  at f');
  expect(withLastOutput('it died', '\n')).toBe('it died');
});
