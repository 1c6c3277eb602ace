//! Kernels in Rust, with the standard library alone:
//!
//!     rustc --edition 2021 -O examples/rust/main.rs -o rust-kernels
//!     opdiff run --backend exec:./rust-kernels

mod json;
mod wire;

use json::Json;
use std::io::{self, Write};
use wire::Request;

const HELLO: &str = r#"{"name": "rust-kernels", "ops": ["matvec", "rms_norm", "silu_mul"]}"#;

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn matvec(request: &Request) -> Vec<f32> {
    let x = request.floats("x");
    request.floats("w").chunks(x.len()).map(|row| dot(row, &x)).collect()
}

fn rms_norm(request: &Request) -> Vec<f32> {
    let cols = request.param("cols").size();
    let eps = request.param("eps").number() as f32;
    let offset = request.param("weight_offset").number() as f32;
    let gains = match request.param("has_weight") {
        Json::Bool(true) => request.floats("weight").iter().map(|weight| offset + weight).collect(),
        _ => vec![1.0; cols],
    };
    let mut y = Vec::new();
    for row in request.floats("x").chunks(cols) {
        let root = (dot(row, row) / cols as f32 + eps).sqrt();
        y.extend(row.iter().zip(&gains).map(|(x, gain)| x / root * gain));
    }
    y
}

fn silu_mul(request: &Request) -> Vec<f32> {
    let pairs = request.floats("gate").into_iter().zip(request.floats("up"));
    pairs.map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up).collect()
}

fn run(request: &Request) -> Vec<f32> {
    match request.header["op"].text() {
        "matvec" => matvec(request),
        "rms_norm" => rms_norm(request),
        "silu_mul" => silu_mul(request),
        op => unreachable!("{op} is not among the ops of the hello"),
    }
}

// stdout is for frames: print with eprintln!.
fn main() -> io::Result<()> {
    let mut input = io::stdin().lock();
    let mut output = io::stdout().lock();
    while let Some(request) = wire::read_request(&mut input)? {
        match request.header["type"].text() {
            "hello" => wire::write_header(&mut output, HELLO)?,
            "run" => wire::write_output(&mut output, &run(&request))?,
            _ => wire::write_header(&mut output, r#"{"error": "unknown request"}"#)?,
        }
        output.flush()?;
    }
    Ok(())
}
