struct Sizes {
  rows: u32,
  cols: u32,
}

@group(0) @binding(0) var<uniform> sizes: Sizes;
@group(0) @binding(1) var<storage, read> w: array<f32>;
@group(0) @binding(2) var<storage, read> x: array<f32>;
@group(0) @binding(3) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
  let row = id.x;
  if (row >= sizes.rows) {
    return;
  }
  var sum = 0.0;
  for (var col = 0u; col < sizes.cols; col++) {
    sum += w[row * sizes.cols + col] * x[col];
  }
  y[row] = sum;
}
