import { describe, expect, test } from 'vitest';
import { NotCovered, OutOfSteps, Watch } from '../run/watch.ts';
import { compileShader } from './compile.ts';

const OUT = '@group(0) @binding(0) var<storage, read_write> out: array<u32>;';

/** Runs `main`, which has `i` and `group`, on an `out` of this many words. */
function run(declarations, main, { size = 1, groups = 1, words = 8, constants, ...settings } = {}) {
  const code = `${OUT} ${declarations}
@compute @workgroup_size(${size}) fn main(@builtin(local_invocation_index) i: u32, @builtin(workgroup_id) group: vec3u) {
${main}
}`;
  const [out, watch] = [new Uint32Array(words), new Watch({ subgroupSize: 4, ...settings })];
  compileShader(code, { constants }).dispatch([groups], [new Uint8Array(out.buffer)], watch);
  return { out: [...out], watch, hazards: watch.hazards, kinds: watch.hazards.map(({ kind }) => kind) };
}

describe('it computes', () => {
  test.each([
    [
      'loops',
      '',
      `var n = 0u;
       loop { let odd = n % 2; if (n == 2) { continue; } out[n] = 10 + n; continuing { n += 1; out[7] += odd; break if n == 5; } }
       while (true) { switch (n) { case 5, 6 { n++; continue; } default { break; } } break; } out[6] = n;`,
      [10, 11, 0, 13, 14, 0, 7, 2],
    ],
    [
      'pointers',
      `struct S { a: u32, b: array<vec2u, 2> } var<private> s = S(1, array(vec2u(2, 3), vec2u(4, 5)));
       fn bump(p: ptr<function, u32>) -> u32 { *p += 1; return *p; }
       fn put(p: ptr<storage, array<u32>, read_write>, v: ptr<private, vec2u>) { p[3] = v.y; }`,
      'var n = 5u; out[0] = n + bump(&n); let p = &s.b[i + 1]; (*p).x *= 2; out[1] = s.b[1].x; put(&out, p); out[2] = arrayLength(&out);',
      [11, 8, 8, 5, 0, 0, 0, 0],
    ],
    [
      'a swap, a short circuit and a table',
      'const TABLE = array(7, 8, 9); fn loud() -> bool { out[3] = 1; return true; } fn f(a: bool, b: bool) -> u32 { return u32(a && b); }',
      'var v = vec2u(1, 2); v = v.yx; out[0] = 10 * v.x + v.y; if (i > 0 && loud()) {} out[1] = u32(TABLE[i + 2]); let n = 3u; out[2] = f(i < n, n > i);',
      [21, 9, 1, 0, 0, 0, 0, 0],
    ],
    [
      'a name that is declared from what it hides',
      'const n = 2u;',
      `let sign = sign(i32(i) - 4); const n = n + 1; out[0] = u32(sign + 5); out[1] = n;
       { var n: u32 = n * 2; for (var i = i + 2; i < 4; i++) { let n = n + i; out[i] = n; } }`,
      [4, 3, 8, 9, 0, 0, 0, 0],
    ],
    [
      'atomics',
      'var<workgroup> a: atomic<i32>;',
      `atomicStore(&a, -3); atomicMax(&a, -5); out[0] = u32(-atomicAdd(&a, 7));
       let r = atomicCompareExchangeWeak(&a, 4, 9); out[1] = u32(r.old_value); out[2] = u32(r.exchanged); out[3] = u32(atomicLoad(&a));`,
      [3, 4, 1, 9, 0, 0, 0, 0],
    ],
    [
      'names that hide others, and names in other scripts',
      'const N = 4u;',
      'let N = N + 1; let max = max(N, i); { var N: u32 = N * 2; out[0] = N; } out[1] = max; let größe = i; out[2] = u32(größe < 1);',
      [10, 5, 1, 0, 0, 0, 0, 0],
    ],
    [
      'an array sized by a bit function',
      'var<workgroup> t: array<array<u32, LOG>, 2>; const LOG = firstLeadingBit(SIZE); const SIZE = 8u;',
      't[0][i + 2] = LOG; t[1][i] = 1; textureBarrier(); out[0] = t[0][2];',
      [3, 0, 0, 0, 0, 0, 0, 0],
    ],
    [
      'an assignment to a swizzle',
      '',
      'var v = vec3u(1, 2, 3); v.zx = v.xy; v.yz *= 4; out[0] = v.x; out[1] = v.y; out[2] = v.z;',
      [2, 8, 4, 0, 0, 0, 0, 0],
    ],
    [
      'hexadecimal floats, and a matrix of whole numbers',
      'const M = mat2x2(1, 2, 3, 4);',
      'out[0] = bitcast<u32>(-0x1.fffffep+127f); out[1] = u32(0x1.f * 16); out[2] = u32(0x.8P3h); out[3] = u32(M[0].x / 2 * 4);',
      [0xff7fffff, 31, 4, 2, 0, 0, 0, 0],
    ],
    [
      'packed bits that pass through floats, where they spell NaN',
      'var<workgroup> h: vec2h; var<workgroup> f: f32;',
      `h = bitcast<vec2h>(0x7c01fe12 + i); out[0] = bitcast<u32>(h); f = bitcast<f32>(0xff812345 + i);
       let x = f; out[1] = bitcast<u32>(x); out[2] = u32(x != x); out[3] = u32(max(3, x));`,
      [0x7c01fe12, 0xff812345, 1, 3, 0, 0, 0, 0],
    ],
  ])('%s', (_, declarations, main, expected) => {
    expect(run(declarations, main)).toMatchObject({ out: expected, hazards: [] });
  });

  test('with overrides, by name and by id', () => {
    const declarations =
      'override N = 2u; @id(7) override S: f32 = 1; override M = N * 2; var<workgroup> t: array<u32, M>;';
    const { out } = run(declarations, 't[M - 1 - i] = i; out[i] = u32(-S) + M;', {
      size: 'N',
      constants: { N: 3, 7: -2.5 },
    });
    expect(out).toEqual([8, 8, 8, 0, 0, 0, 0, 0]);
  });

  test('with the least i32 for an override', () => {
    expect(run('override L = 0;', 'out[0] = u32(L);', { constants: { L: -(2 ** 31) } }).out[0]).toBe(2 ** 31);
  });

  test("in a struct's layout", () => {
    const code = `enable f16;
      struct Inner { h: f16, v: vec3f, @size(12) w: u32, m: mat2x2f, @align(32) last: u32 }
      struct Outer { n: u32, rest: array<Inner> }
      @group(1) @binding(2) var<storage, read_write> s: Outer;
      @compute @workgroup_size(1) fn main() { s.n = arrayLength(&s.rest); s.rest[1].last = 6; s.rest[0].w = 5; s.rest[0].m[1].x = 2; }`;
    const words = new Uint32Array((32 + 2 * 96) / 4);
    compileShader(code).dispatch([1], [new Uint8Array(words.buffer)], new Watch({ subgroupSize: 4 }));
    const written = [...words.entries()].filter(([, word]) => word !== 0).map(([index, word]) => [4 * index, word]);
    expect(Object.fromEntries(written)).toEqual({ 0: 2, [32 + 28]: 5, [32 + 48]: 0x40000000, [32 + 96 + 64]: 6 });
  });

  test.each([
    ['subgroupAdd(i)', 4, [6, 6, 6, 6, 9, 9]],
    ['subgroupAdd(i)', 128, [15, 15, 15, 15, 15, 15]],
    ['subgroupExclusiveAdd(i)', 4, [0, 0, 1, 3, 0, 4]],
    ['subgroupShuffleXor(i, 1u)', 8, [1, 0, 3, 2, 5, 4]],
    ['subgroupBallot(i % 2 == 1).x', 4, [10, 10, 10, 10, 2, 2]],
    ['rounds(i)', 8, [6, 11, 15, 18, 20, 21]],
  ])('%s in subgroups of %i', (expression, subgroupSize, expected) => {
    // Lanes leave the loop one by one, and meet again after it.
    const rounds =
      'fn rounds(i: u32) -> u32 { var n = 0u; for (var k = 0u; k < i; k++) { n += subgroupAdd(1u); } return n + subgroupAdd(1u); }';
    expect(run(rounds, `out[i] = ${expression};`, { size: 6, words: 6, subgroupSize }).out).toEqual(expected);
  });
});

describe('it finds', () => {
  const TILE = 'var<workgroup> tile: array<u32, 4>;';
  const inFour = (main, more) => run(TILE, main.join('\n'), { size: 4, ...more });

  test('a missing barrier, with both lines and the place for it', () => {
    const lines = ['tile[i] = i;', 'workgroupBarrier();', 'out[i] = tile[3 - i];'];
    expect(inFour(lines)).toMatchObject({ out: [3, 2, 1, 0, 0, 0, 0, 0], hazards: [] });
    expect(inFour(lines.with(1, '')).hazards).toMatchObject([
      {
        text: 'race on tile[2] in workgroup memory: invocation 1 reads it at line 5 `out[i] = tile[3 - i];`, and invocation 2 writes it at line 3 `tile[i] = i;`',
        advice: 'put workgroupBarrier() between lines 3 and 5',
      },
    ]);
    expect(inFour(lines.with(1, 'storageBarrier();')).hazards[0].advice).toMatch(
      /line 4 .* does not order workgroup memory/,
    );
  });

  test('a tile that is filled again while it is read', () => {
    const lines = [
      'for (var k = 0u; k < 2; k++) {',
      'tile[i] = k;',
      'workgroupBarrier();',
      'out[i] += tile[3 - i];',
      '}',
    ];
    expect(inFour(lines).hazards).toMatchObject([
      { advice: 'put workgroupBarrier() after line 6, before the loop at line 3 goes round' },
    ]);
  });

  test('the outer loop as the place, where a tile is read in an inner one', () => {
    const inner = ['for (var j = 0; j < 4; j++) {', 'out[i] += tile[j];', '}'];
    const { hazards } = inFour([
      'for (var k = 0u; k < 2; k++) {',
      'tile[i] = k;',
      'workgroupBarrier();',
      ...inner,
      '}',
    ]);
    expect(hazards[0].advice).toMatch(/after the loop at line 6, before the loop at line 3 goes round/);
  });

  test('that a line which races with itself within one round must be split', () => {
    const scan = ['for (var d = 1u; d < 4; d *= 2) {', 'if (i >= d) { tile[i] += tile[i - d]; }'];
    expect(inFour([...scan, 'workgroupBarrier();', '}']).hazards[0].advice).toMatch(/split line 4/);
  });

  test('that a subgroup function is no barrier, though the writer read first', () => {
    expect(inFour(['let n = subgroupAdd(tile[0]);', 'if (i == 0) { tile[0] = 1; }']).kinds).toEqual(['race']);
  });

  test('one race where one barrier guards two variables', () => {
    const main = 'a = i; b = i; out[i] = a + b;';
    expect(run('var<workgroup> a: u32; var<workgroup> b: u32;', main, { size: 2 }).kinds).toEqual(['race']);
  });

  test('a race between workgroups, which no barrier mends', () => {
    const { hazards } = inFour(['storageBarrier();', 'if (i == 0) { out[0] += 1; }', 'storageBarrier();'], {
      groups: 2,
    });
    expect(hazards).toMatchObject([{ text: expect.stringMatching(/workgroup \(0, 0, 0\) writes.*\(1, 0, 0\) reads/) }]);
  });

  test('no race between the halves of a word, or across a barrier of the right kind', () => {
    const main = 'h[i] = f16(i); out[i] = i; storageBarrier(); out[4 + i] = out[3 - i] + u32(h[i]);';
    expect(run('var<workgroup> h: array<f16, 4>;', main, { size: 4 })).toMatchObject({
      out: [0, 1, 2, 3, 3, 3, 3, 3],
      hazards: [],
    });
  });

  test('stores to the components of one vector, unless one invocation makes them all', () => {
    const adviceOn = (main) => run('var<workgroup> v: array<vec2u, 2>;', main, { size: 2 }).hazards[0]?.advice;
    expect(adviceOn('v[0][i] = 1;')).toMatch(/whole vector/);
    expect(adviceOn('v[i].x = 1; v[i].y = 2;')).toBeUndefined();
  });

  test.each([
    ['atomicStore(&a, atomicLoad(&a) + 1);', /between atomicLoad and atomicStore/],
    ['if (i == 0) { atomicStore(&a, 0); }\natomicAdd(&a, 1);', /^put workgroupBarrier\(\) between lines 3 and 4/],
    ['if (i == 0) { atomicStore(&a, 0); } workgroupBarrier(); atomicAdd(&a, 1);', /^none/],
    ['if (atomicLoad(&a) == 0) { atomicStore(&a, 1); } out[i] = atomicOr(&a, 0);', /^none/],
    ['if (atomicAdd(&a, 1) == 3) { atomicStore(&a, 0); }', /^none/],
  ])('whether an update can be lost in %s', (main, advice) => {
    expect(run('var<workgroup> a: atomic<u32>;', main, { size: 4 }).hazards[0]?.advice ?? 'none').toMatch(advice);
  });

  test('only notes where all store one value, or read what nobody stored', () => {
    expect(inFour(['out[0] = 1;', 'out[1 + i] = tile[i];']).kinds).toEqual(['never written', 'same value']);
    expect(inFour(['tile[0] = 1;', 'out[i] = tile[0];']).kinds).toEqual(['race']);
  });

  test('an index out of bounds, in a buffer or in a local array', () => {
    expect(inFour(['out[i + 5] = 1;']).hazards[0].text).toMatch(
      /^write out of bounds: invocation 3 .* index 8 of 8 in out, at line 3/,
    );
    const reading = ['var a = array(1u, 2u);', 'out[i] = a[i32(i) - 1];'];
    expect(inFour(reading)).toMatchObject({ out: [0, 1, 2, 0, 0, 0, 0, 0], kinds: ['read out of bounds'] });
    expect(inFour(reading, { poisoned: 'all' }).out[0]).not.toBe(0);
  });

  test('which loops and barriers were passed', () => {
    const { watch } = inFour(['for (var k = 0; k < 1; k++) {', 'workgroupBarrier();', '}', 'out[i] = 1;']);
    expect([...watch.places.values()]).toEqual([false, true]);
  });
});

test('it stops an endless loop, and refuses what it cannot run', () => {
  expect(() => run('', 'while (out[0] == 0) {}', { maxSteps: 100 })).toThrow(OutOfSteps);
  expect(() => run('@group(0) @binding(1) var t: texture_2d<u32>;', 'out[0] = textureLoad(t, vec2u(), 0).x;')).toThrow(
    NotCovered,
  );
});
