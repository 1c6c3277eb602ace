//! The frames of opdiff's wire protocol, version 1.

use crate::json::Json;
use std::io::{BufRead, Error, ErrorKind, Read, Result, Write};

const MAGIC: &[u8; 4] = b"OPD\x01";

pub struct Request {
    pub header: Json,
    payloads: Vec<Vec<u8>>,
}

impl Request {
    pub fn param(&self, name: &str) -> &Json {
        &self.header["params"][name]
    }

    pub fn floats(&self, tensor: &str) -> Vec<f32> {
        let bytes = &self.payloads[self.header["tensors"][tensor]["payload"].size()];
        bytes.chunks_exact(4).map(|b| f32::from_le_bytes([b[0], b[1], b[2], b[3]])).collect()
    }
}

fn read_bytes(input: &mut impl Read, length: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    input.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// `None` once opdiff has closed the stream.
pub fn read_request(input: &mut impl BufRead) -> Result<Option<Request>> {
    if input.fill_buf()?.is_empty() {
        return Ok(None);
    }
    if read_bytes(input, MAGIC.len())? != MAGIC {
        return Err(Error::new(ErrorKind::InvalidData, "not a frame of version 1"));
    }
    let mut length = [0; 4];
    input.read_exact(&mut length)?;
    let text = read_bytes(input, u32::from_le_bytes(length) as usize)?;
    let header = Json::parse(&String::from_utf8_lossy(&text));
    let lengths = header["payloads"].list().iter();
    let payloads = lengths.map(|length| read_bytes(input, length.size())).collect::<Result<_>>()?;
    Ok(Some(Request { header, payloads }))
}

pub fn write_header(output: &mut impl Write, header: &str) -> Result<()> {
    output.write_all(MAGIC)?;
    output.write_all(&(header.len() as u32).to_le_bytes())?;
    output.write_all(header.as_bytes())
}

/// The reply to `run`, for an op with one output in f32.
pub fn write_output(output: &mut impl Write, values: &[f32]) -> Result<()> {
    let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
    write_header(output, &format!(r#"{{"payloads":[{}]}}"#, bytes.len()))?;
    output.write_all(&bytes)
}
