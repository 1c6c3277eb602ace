//! Your kernels. They need not know of opdiff.

/// `y = w · x`, where `w` has a row for each element of `y`.
pub fn matvec(w: &[f32], x: &[f32], y: &mut [f32]) {
    for (y, row) in y.iter_mut().zip(w.chunks(x.len())) {
        *y = row.iter().zip(x).map(|(w, x)| w * x).sum();
    }
}
