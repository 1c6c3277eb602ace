//! Kernels that misbehave, each in a way that its number of rows chooses.

use opdiff::ops::{cast, matvec, rms_norm};
use opdiff::{Backend, Dtype};
use std::time::Duration;

pub fn product(t: &mut matvec::Operands, p: &matvec::Params) {
    for row in 0..p.rows {
        t.y[row] = t.w.row(row).iter().zip(t.x.iter()).map(|(w, x)| w * x).sum();
    }
}

pub fn store_past_the_end(t: &mut matvec::Operands, p: &matvec::Params) {
    product(t, p);
    unsafe { *t.y.as_mut_ptr().add(p.rows) = 1.0 };
}

fn misbehave(t: &mut matvec::Operands, p: &matvec::Params) {
    product(t, p);
    match p.rows {
        2 => store_past_the_end(t, p),
        3 => unsafe { *t.y.as_mut_ptr().sub(1) = 1.0 },
        4 => unsafe { *(t.x.as_ptr() as *mut f32).add(1) = 7.0 },
        5 => unsafe { *(t.w.as_ptr() as *mut f32).add(p.cols) = 7.0 },
        6 => unsafe { t.y.as_mut_ptr().add(p.rows).write_bytes(0, 10_000) },
        7 => t.y[p.rows] = 0.0,
        8 => std::thread::scope(|scope| drop(scope.spawn(|| panic!("in a \"worker\"")))),
        9 => t.y[0] = t.x.cast::<i32>()[0] as f32,
        10 => std::process::abort(),
        11 => println!("a kernel prints"),
        _ => {}
    }
}

fn misplace(t: &mut rms_norm::Operands, p: &rms_norm::Params) {
    t.y[p.cols] = if p.in_place { t.x[0] } else { 0.0 };
}

pub fn backend() -> Backend {
    println!("a backend prints");
    let both = [false, true];
    Backend::new("wrong")
        .kernel(matvec::kernel(misbehave).accepts(|p| p.strided, both).accepts(|p| p.offsets, both))
        .kernel(rms_norm::kernel(misplace).accepts(|p| p.strided, both).accepts(|p| p.in_place, both))
}

/// A copy that runs on copies of the buffers, as on a GPU.
fn copy_elsewhere(t: &mut cast::Operands, p: &cast::Params) {
    let (mut x, mut y) = (t.x.buffer().to_vec(), t.y.buffer().to_vec());
    let bytes = Dtype::F32.bytes(p.count + usize::from(p.count == 2));
    y[t.y.offset()..][..bytes].copy_from_slice(&x[t.x.offset()..][..bytes]);
    if p.count == 3 {
        x[t.x.offset()] ^= 1;
    }
    t.y.buffer_mut().copy_from_slice(&y);
    if p.count != 4 {
        t.x.read_back(&x);
    }
}

pub fn device() -> Backend {
    Backend::new("device").gpu("a pretend GPU").kernel(cast::kernel(copy_elsewhere))
}

/// Its output is its first weight, how often it has packed, and how often it has run.
pub fn counting() -> Backend {
    let (mut packs, mut runs) = (0.0f32, 0.0);
    let kernel = matvec::kernel(move |t, _| {
        runs += 1.0;
        t.y.copy_from_slice(&[t.w[0], *t.w.packed(), runs]);
    });
    let kernel = kernel.pack(move |_, _| {
        packs += 1.0;
        packs
    });
    Backend::new("counting").kernel(kernel).timer("ticks", |launches| {
        launches();
        Duration::from_micros(1500)
    })
}
