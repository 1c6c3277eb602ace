//! Kernels in Rust, as a test and as a program. In this folder:
//!
//!     cargo test --release
//!     cargo build --release && npx opdiff bench --backend exec:target/release/rust-kernels

use opdiff::ops::{matvec, rms_norm, silu_mul};
use opdiff::{Backend, Dtype, Float, F16};

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn matvec_f32(t: &mut matvec::Operands, p: &matvec::Params) {
    for row in 0..p.rows {
        t.y[row] = dot(t.w.row(row), &t.x);
    }
}

/// A block is an f16 scale and 32 signed bytes.
fn matvec_q8_0(t: &mut matvec::Operands, p: &matvec::Params) {
    let w = t.w.cast::<[u8; 34]>();
    let block_dot = |(block, x): (&[u8; 34], &[f32])| {
        let scale = F16(u16::from_le_bytes([block[0], block[1]])).to_f32();
        scale * block[2..].iter().zip(x).map(|(code, x)| f32::from(*code as i8) * x).sum::<f32>()
    };
    for row in 0..p.rows {
        t.y[row] = w.row(row).iter().zip(t.x.chunks(32)).map(block_dot).sum();
    }
}

/// In place: x lies in y.
fn rms_norm(t: &mut rms_norm::Operands, p: &rms_norm::Params) {
    for row in 0..p.rows {
        let y = t.y.row_mut(row);
        let root = (dot(y, y) / p.cols as f32 + p.eps).sqrt();
        for (col, y) in y.iter_mut().enumerate() {
            *y = *y / root * t.weight.map_or(1.0, |weight| p.weight_offset + weight[col]);
        }
    }
}

/// `to_f32` and `store` convert from and to any float.
fn silu_mul(t: &mut silu_mul::Operands, _: &silu_mul::Params) {
    let pairs = t.gate.to_f32().into_iter().zip(t.up.to_f32());
    t.y.store(&pairs.map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up).collect::<Vec<_>>());
}

fn backend() -> Backend {
    Backend::new("rust-kernels")
        .kernel(matvec::kernel(matvec_f32).name("f32").accepts(|p| p.strided, [false, true]))
        .kernel(matvec::kernel(matvec_q8_0).name("q8_0").accepts(|p| p.w_type, [Dtype::Q8_0]))
        .kernel(rms_norm::kernel(rms_norm).accepts(|p| p.in_place, [true]).accepts(|p| p.strided, [false, true]))
        .kernel(silu_mul::kernel(silu_mul).accepts(|p| p.act_type, [Dtype::F32, Dtype::F16, Dtype::Bf16]))
}

fn main() {
    opdiff::serve(backend)
}

opdiff::test!(kernels, backend());
