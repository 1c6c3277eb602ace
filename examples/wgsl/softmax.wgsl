struct Params { rows: u32, cols: u32, scale: f32 }

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> x: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;

// One invocation for each row.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
  if (id.x >= p.rows) { return; }
  let start = id.x * p.cols;
  let end = start + p.cols;

  var largest = x[start];
  for (var i = start; i < end; i++) { largest = max(largest, x[i]); }

  var total = 0.0;
  for (var i = start; i < end; i++) {
    y[i] = exp(p.scale * (x[i] - largest));
    total += y[i];
  }
  for (var i = start; i < end; i++) { y[i] /= total; }
}
