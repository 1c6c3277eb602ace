struct Params { rows: u32, cols: u32, eps: f32 }

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read> weight: array<f32>;
@group(0) @binding(3) var<storage, read_write> y: array<f32>;

var<workgroup> partial: array<f32, 64>;

// One workgroup for each row. It lacks a barrier.
@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let start = group.x * p.cols;
  var squares = 0.0;
  for (var i = lane; i < p.cols; i += 64) { squares += x[start + i] * x[start + i]; }
  partial[lane] = squares;
  workgroupBarrier();

  var total = 0.0;
  for (var i = 0; i < 64; i++) { total += partial[i]; }
  if (lane == 63) { partial[0] = inverseSqrt(total / f32(p.cols) + p.eps); }
  workgroupBarrier();

  for (var i = lane; i < p.cols; i += 64) { y[start + i] = x[start + i] * partial[0] * weight[i]; }
}
