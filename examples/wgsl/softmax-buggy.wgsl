struct Params { rows: u32, cols: u32, scale: f32 }

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;

// A real bug: the row's largest score is not subtracted, so exp overflows on large ones.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if (id.x >= p.rows) { return; }
  let start = id.x * p.cols;
  let end = start + p.cols;

  var total = 0.0;
  for (var i = start; i < end; i++) {
    y[i] = exp(p.scale * x[i]);
    total += y[i];
  }
  for (var i = start; i < end; i++) { y[i] /= total; }
}
