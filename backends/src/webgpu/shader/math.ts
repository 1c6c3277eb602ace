import { library } from './link.ts';

/** Functions that stay accurate and finite where WGSL's own need not. */
export const MATH = library(/* wgsl */ `
const LOWEST = -3.4028234e38f;

fn ceil_div(count: u32, size: u32) -> u32 { return (count + size - 1) / size; }

// sum + m · v, as four fused steps.
fn add_product(sum: vec4f, m: mat4x4f, v: vec4f) -> vec4f {
  return fma(m[3], v.wwww, fma(m[2], v.zzzz, fma(m[1], v.yyyy, fma(m[0], v.xxxx, sum))));
}

// Lays lanes out in rows of this width, by squares of four: workgroup memory serves neighbours that read alike at once.
fn grid_place(index: u32, width: u32) -> vec2u {
  return 2 * vec2u((index / 4) & (width / 2 - 1), index / (2 * width)) + (vec2u(index, index / 2) & vec2u(1));
}

// exp(x) for x ≤ 0. Below the cut the result is under the least normal f32, and x may be −∞.
fn decay(x: f32) -> f32 { return select(exp(max(x, -88)), 0, x < -88); }

fn decay4(x: vec4f) -> vec4f { return select(exp(max(x, vec4f(-88))), vec4f(), x < vec4f(-88)); }

fn sigmoid(x: f32) -> f32 {
  let small = decay(-abs(x));
  return select(small, 1, x >= 0) / (1 + small);
}

fn silu(x: f32) -> f32 { return x * sigmoid(x); }

// (1 + tanh(u)) / 2 is σ(2u), and some drivers' tanh gives NaN for large u. The clamp keeps x³ finite.
fn gelu_tanh(x: f32) -> f32 {
  let near = clamp(x, -100, 100);
  return x * sigmoid(1.5957691216057308 * (near + 0.044715 * near * near * near));
}

// The normal distribution function, from the Chebyshev fit of erfc in Numerical Recipes (relative error 1.2e-7).
fn gelu_erf(x: f32) -> f32 {
  let size = min(abs(x), 100);
  let t = 1 / (1 + 0.3535533905932738 * size);
  let high = 0.27886807 + t * (-1.13520398 + t * (1.48851587 + t * (-0.82215223 + t * 0.17087277)));
  let fit = -1.26551223 + t * (1.00002368 + t * (0.37409196 + t * (0.09678418 + t * (-0.18628806 + t * high))));
  let tail = 0.5 * t * decay(fit - 0.5 * size * size);
  return x * select(tail, 1 - tail, x >= 0);
}

// log has only an absolute accuracy near 1, so ln(1 + z) is summed as 2·atanh(z / (2 + z)), whose ratio is at most 1/9.
fn softplus(x: f32) -> f32 {
  let z = decay(-abs(x));
  let s = z / (2 + z);
  let r = s * s;
  let late_terms = 1 / 9.0 + r * (1 / 11.0 + r * (1 / 13.0 + r * (1 / 15.0)));
  let series = 1 + r * (1 / 3.0 + r * (1 / 5.0 + r * (1 / 7.0 + r * late_terms)));
  return max(x, 0) + 2 * z * series / (2 + z);
}

// (cos, sin). WGSL's own are good to 2⁻¹¹ only, and only within ±π.
fn cos_sin(angle: f32) -> vec2f {
  let quarters = round(angle * 0.6366197723675814);
  // π/2 in three parts, the first two short enough for their products to be exact.
  let r = ((angle - quarters * 1.5703125) - quarters * 4.837512969970703125e-4) - quarters * 7.54978995489188e-8;
  let s = r * r;
  // Taylor series: within ±π/4 the first term left out is below 2⁻³⁰.
  let sine = r + r * s * (-1 / 6.0 + s * (1 / 120.0 + s * (-1 / 5040.0 + s * (1 / 362880.0 - s * (1 / 39916800.0)))));
  let cosine = 1 + s * (-0.5 + s * (1 / 24.0 + s * (-1 / 720.0 + s * (1 / 40320.0 - s * (1 / 3628800.0)))));
  let quadrant = i32(quarters);
  let turned = select(vec2f(cosine, sine), vec2f(-sine, cosine), (quadrant & 1) != 0);
  return select(turned, -turned, (quadrant & 2) != 0);
}

// An integer above zero that sorts as the value does. Comparing floats would treat subnormals as zero.
fn sort_key(value: f32) -> u32 {
  let bits = bitcast<u32>(value);
  let magnitude = bits & 0x7fffffff;
  return select(0x80000000 + magnitude, 0x80000000 - magnitude, bits != magnitude);
}
`);
