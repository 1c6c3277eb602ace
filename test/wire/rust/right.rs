//! Right kernels, which between them use each type and declaration of the crate.

use opdiff::ops::{add_rms_norm, argmax, cast, embedding, matmul, quantize, softmax, top_k};
use opdiff::{e2m1, Backend, Bf16, Dtype, Float, Format, Fp8E4m3, Fp8E5m2, Precision};

const FLOATS: [Dtype; 3] = [Dtype::F32, Dtype::F16, Dtype::Bf16];

fn nibble(bytes: &[u8], index: usize) -> u8 {
    bytes[index / 2] >> (index % 2 * 4) & 15
}

fn scaled_embedding(t: &mut embedding::Operands, p: &embedding::Params) {
    for (token, id) in t.ids.iter().enumerate() {
        let row = *id as usize;
        let code = |col| nibble(t.w.cast().row(row), col);
        for (col, y) in t.y.row_mut(token).iter_mut().enumerate() {
            *y = match p.w_type {
                Dtype::Fp8E5m2Channel => t.w.cast::<Fp8E5m2>().row(row)[col].to_f32() * t.w_scale.unwrap()[row],
                Dtype::Mxfp4Safetensors => e2m1(code(col)) * t.w_scale_ue8m0.unwrap().row(row)[col / 32].to_f32(),
                Dtype::Nvfp4Modelopt => {
                    e2m1(code(col)) * t.w_scale_e4m3.unwrap().row(row)[col / 16].to_f32() * t.w_scale.unwrap()[0]
                }
                _ => {
                    let zero = nibble(t.w_zero.unwrap().row(row), col / 32);
                    (f32::from(code(col)) - f32::from(zero)) * t.w_scale_act.unwrap().row(row)[col / 32]
                }
            };
        }
    }
}

fn quantize_rows(t: &mut quantize::Operands, p: &quantize::Params) {
    let largest = |row: &[f32]| row.iter().fold(p.amax_floor, |top, x| top.max(x.abs()));
    let y_scale = t.y_scale.as_mut().unwrap();
    y_scale.store(&(0..p.rows).map(|row| largest(t.x.row(row)) / 448.0).collect::<Vec<_>>());
    for (row, scale) in y_scale.to_f32().into_iter().enumerate() {
        for (y, x) in t.y.cast::<Fp8E4m3>().row_mut(row).iter_mut().zip(t.x.row(row)) {
            *y = Float::from_f32(x / scale);
        }
    }
}

/// Through pointers, as a kernel in C would: the same code serves in place.
fn add_and_normalize(t: &mut add_rms_norm::Operands, p: &add_rms_norm::Params) {
    let (x, residual, y) = (t.x.as_ptr(), t.residual.as_ptr(), t.y.as_mut_ptr());
    assert_eq!(std::ptr::eq(x, y), p.in_place);
    for row in 0..p.rows {
        let places = row * p.cols..(row + 1) * p.cols;
        let sum: Vec<f32> = places.clone().map(|i| unsafe { *x.add(i) + *residual.add(i) }).collect();
        let root = (sum.iter().map(|value| value * value).sum::<f32>() / p.cols as f32 + p.eps).sqrt();
        for (col, i) in places.enumerate() {
            unsafe { *y.add(i) = sum[col] / root * t.weight[col] };
        }
        t.sum.row_mut(row).copy_from_slice(&sum);
    }
}

/// Its weights are rounded to bf16, which it admits only for three rows.
fn packed_matmul() -> opdiff::Kernel<matmul::Params> {
    let kernel = matmul::kernel(|t, p| {
        let w = t.w.packed::<Vec<Bf16>>();
        for token in 0..p.tokens {
            for (y, row) in t.y.row_mut(token).iter_mut().zip(w.chunks(p.cols)) {
                *y = row.iter().zip(t.x.row(token)).map(|(w, x)| w.to_f32() * x).sum();
            }
        }
    });
    kernel
        .pack(|w, _| w.iter().map(|value| Bf16::from_f32(*value)).collect::<Vec<_>>())
        .precision_by(|p| Precision::new().weights(if p.rows == 3 { Format::Bf16 } else { Format::F32 }))
}

fn first_largest(t: &mut argmax::Operands, p: &argmax::Params) {
    for row in 0..p.rows {
        let x = t.x.row(row);
        t.index[row] = (0..p.cols).fold(0, |best, col| if x[col] > x[best] { col } else { best }) as i32;
    }
}

opdiff::op! {
    add_norm_project {
        operands { x: Input<'a>, residual: Input<'a>, gain: Input<'a>, w: Input<'a>, sum: Output<'a>, y: Output<'a> }
        params { tokens: usize, cols: usize, eps: f32 }
    }
}

pub fn own_op() -> opdiff::Kernel<add_norm_project::Params> {
    add_norm_project::kernel(|t, p| {
        t.sum.store(&t.x.iter().zip(t.residual.iter()).map(|(x, residual)| x + residual).collect::<Vec<_>>());
        for token in 0..p.tokens {
            let sum = t.sum.row(token);
            let mean = sum.iter().sum::<f32>() / p.cols as f32;
            let root = (sum.iter().map(|value| (value - mean).powi(2)).sum::<f32>() / p.cols as f32 + p.eps).sqrt();
            for (row, y) in t.y.row_mut(token).iter_mut().enumerate() {
                *y = (0..p.cols).map(|col| (sum[col] - mean) / root * t.gain[col] * t.w.row(row)[col]).sum();
            }
        }
    })
}

pub fn backend() -> Backend {
    let scaled = [Dtype::Fp8E5m2Channel, Dtype::Mxfp4Safetensors, Dtype::Nvfp4Modelopt, Dtype::Int4G32];
    let convert = cast::kernel(|t, _| t.y.store(&t.x.to_f32()));
    Backend::new("right")
        .kernel(convert.accepts(|p| p.from_type, FLOATS).accepts(|p| p.to_type, FLOATS))
        .kernel(embedding::kernel(scaled_embedding).accepts(|p| p.w_type, scaled))
        .kernel(
            quantize::kernel(quantize_rows)
                .accepts(|p| p.scale_type, [Dtype::F32, Dtype::Ue8m0])
                .accepts(|p| p.strided, [false, true]),
        )
        .kernel(add_rms_norm::kernel(add_and_normalize).accepts(|p| p.in_place, [false, true]))
        .kernel(packed_matmul())
        .kernel(
            argmax::kernel(first_largest)
                .params(|p| p.cols, [8, 16, 24])
                .params_by(|p| p.rows, |p| [p.cols / 8])
                .supports(|p| p.cols < 24, "too \"wide\""),
        )
        .kernel(softmax::kernel(|_, _| unreachable!()).needs(false, "no such unit"))
        .kernel(top_k::kernel(|_, _| unreachable!()).supports(|_| false, "never").precision(Precision::new().q8_row()))
}
