//! The clients and the cargo tests of rust.test.ts, which adds Cargo.toml and every_op.rs.

mod right;
mod wrong;

use opdiff::{Backend, Float, Fp8E4m3, Fp8E5m2, Ue8m0};

fn print_byte_floats() {
    for code in 0..=255 {
        let values = [Fp8E4m3(code).to_f32(), Fp8E5m2(code).to_f32(), Ue8m0(code).to_f32()];
        println!("{:?}", values.map(f32::to_bits));
    }
}

fn main() {
    let name = std::env::args().nth(1).unwrap();
    if name == "byte_floats" {
        return print_byte_floats();
    }
    opdiff::serve(|| match name.as_str() {
        "right" => right::backend(),
        "own_op" => right::own_op().into(),
        "wrong" => wrong::backend(),
        "device" => wrong::device(),
        "whole_buffers" => wrong::device().whole_buffers(),
        "counting" => wrong::counting(),
        "every_op" => include!("every_op.rs"),
        _ => Backend::absent("no such device"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use opdiff::ops::{matvec, softmax};

    const ONE_CASE: &str = "--case=matvec:rows=1,cols=1";

    opdiff::test!(own_op, right::own_op(), ["--op-module", "add-norm-project.ts", "--case", "add_norm_project"]);
    opdiff::test!(overrun, matvec::kernel(wrong::store_past_the_end), [ONE_CASE]);
    opdiff::test!(absent, Backend::absent("no such device"), [ONE_CASE]);
    opdiff::test!(
        partly_absent,
        Backend::from(matvec::kernel(wrong::product)).kernel(softmax::kernel(|_, _| {}).needs(false, "no such unit")),
        [ONE_CASE, "--case=softmax:rows=1"]
    );
}
