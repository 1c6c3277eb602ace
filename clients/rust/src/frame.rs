//! The frames of the wire protocol, version 1.

use crate::json::Json;
use std::io::{BufRead, Error, ErrorKind, Read, Result, Write};

const MAGIC: &[u8; 4] = b"OPD\x01";

pub struct Frame {
    pub header: Json,
    pub payloads: Vec<Vec<u8>>,
}

fn read_bytes(input: &mut dyn Read, length: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    input.read_exact(&mut bytes)?;
    Ok(bytes)
}

impl Frame {
    pub fn of<const N: usize>(fields: [(&str, Json); N]) -> Frame {
        Frame { header: Json::object(fields), payloads: Vec::new() }
    }

    /// `None` once opdiff has closed the stream.
    pub fn read(input: &mut impl BufRead) -> Result<Option<Frame>> {
        let malformed = || Error::new(ErrorKind::InvalidData, "its input is not a frame of version 1");
        if input.fill_buf()?.is_empty() {
            return Ok(None);
        }
        if read_bytes(input, MAGIC.len())? != MAGIC {
            return Err(malformed());
        }
        let mut length = [0; 4];
        input.read_exact(&mut length)?;
        let text = read_bytes(input, u32::from_le_bytes(length) as usize)?;
        let header = Json::parse(&String::from_utf8_lossy(&text)).ok_or_else(malformed)?;
        let mut payloads = Vec::new();
        for length in header["payloads"].list() {
            payloads.push(read_bytes(input, length.size().ok_or_else(malformed)?)?);
        }
        Ok(Some(Frame { header, payloads }))
    }

    pub fn write(self, output: &mut dyn Write) -> Result<()> {
        let mut fields = self.header.fields().to_vec();
        if !self.payloads.is_empty() {
            let lengths = self.payloads.iter().map(|payload| Json::Number(payload.len() as f64));
            fields.push(("payloads".to_owned(), Json::List(lengths.collect())));
        }
        let header = Json::Object(fields).to_string();
        output.write_all(&[MAGIC, &(header.len() as u32).to_le_bytes(), header.as_bytes()].concat())?;
        for payload in &self.payloads {
            output.write_all(payload)?;
        }
        output.flush()
    }
}
