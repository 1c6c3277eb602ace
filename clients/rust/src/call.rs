//! One `run` request: its operands in memory, the launch, and the reply.

use crate::backend::Timer;
use crate::dtype::{Dtype, Element};
use crate::frame::Frame;
use crate::json::Json;
use crate::memory::{Memory, Packed};
use crate::params::{names, wire_name, Value};
use crate::tensor::{Input, Output};
use std::cell::Cell;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::Mutex;
use std::time::Duration;

/// The name of a payload's memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Slot {
    Kept(usize),
    Passing(usize),
}

pub type Memories = HashMap<Slot, Memory>;

fn slot_of(tensor: &Json) -> Option<Slot> {
    let id = tensor["keep"].size().or_else(|| tensor["kept"].size());
    id.map(Slot::Kept).or_else(|| tensor["payload"].size().map(Slot::Passing))
}

/// Puts each payload of a request in its memory.
pub fn load(request: &Frame, memories: &mut Memories) {
    for (_, tensor) in request.header["tensors"].fields() {
        let payload = tensor["payload"].size().and_then(|index| request.payloads.get(index));
        if let (Some(slot), Some(payload)) = (slot_of(tensor), payload) {
            memories.entry(slot).or_insert_with(|| Memory::new(payload.len())).load(payload);
        }
    }
}

/// An operand, and where it lies. `offset + span` is within the `length` bytes at `buffer`.
pub struct View {
    pub name: String,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub rows: usize,
    pub row_stride: usize,
    pub slot: Slot,
    pub buffer: *mut u8,
    pub length: usize,
    pub offset: usize,
    pub span: usize,
    /// For an input, the output that has the same memory.
    pub overwritten_by: Option<String>,
    pub packed: Option<Packed>,
    /// An input's buffer as the kernel found it on its own device afterwards.
    pub read_back: Mutex<Option<Vec<u8>>>,
    /// Whether the kernel asked for an output's whole buffer.
    pub lent_whole: AtomicBool,
    is_output: bool,
    payload: Option<usize>,
    taken: AtomicBool,
}

// SAFETY: the memory is written only through the one `Output` that a call hands out for it, by `&mut`.
unsafe impl Sync for View {}

impl View {
    fn new(name: &str, tensor: &Json, is_output: bool, memories: &mut Memories) -> Option<View> {
        let dtype = Dtype::from_json(&tensor["dtype"])?;
        let shape: Vec<usize> = tensor["shape"].list().iter().map(Json::size).collect::<Option<_>>()?;
        let (cols, outer) = shape.split_last().unwrap_or((&1, &[]));
        let rows = outer.iter().try_fold(1, |rows: usize, size| rows.checked_mul(*size))?;
        let row_stride = tensor["row_stride"].size().unwrap_or(*cols);
        let span = (row_stride / dtype.block_elements()).checked_mul(dtype.block_bytes())?.checked_mul(rows)?;
        let offset = tensor["offset"].size().unwrap_or(0);
        let slot = slot_of(tensor)?;
        let memory = memories.get_mut(&slot)?;
        let length = memory.payload().len();
        (offset.checked_add(span)? <= length).then(|| View {
            name: name.to_owned(),
            dtype,
            shape,
            rows,
            row_stride,
            slot,
            buffer: memory.as_mut_ptr(),
            length,
            offset,
            span,
            overwritten_by: None,
            packed: None,
            read_back: Mutex::new(None),
            lent_whole: AtomicBool::new(false),
            is_output,
            payload: tensor["payload"].size(),
            taken: AtomicBool::new(false),
        })
    }

    fn describe_store(&self, byte: isize) -> String {
        let blocks = (byte - self.offset as isize).div_euclid(self.dtype.block_bytes() as isize);
        let element = blocks * self.dtype.block_elements() as isize;
        let (name, count) = (&self.name, self.rows * self.row_stride);
        if byte < 0 {
            format!("wrote before the start of {name}, as far as element {element}")
        } else {
            format!("wrote past the end of {name}, as far as element {element}, of {count}")
        }
    }
}

/// A request to run a kernel. The memories that it was made from must stay as they are while it lives.
pub struct Call<'a> {
    request: &'a Frame,
    pub(crate) views: Vec<View>,
    timer: &'a Timer,
    elapsed: Cell<Option<Duration>>,
}

impl<'a> Call<'a> {
    pub(crate) fn new(request: &'a Frame, memories: &mut Memories, timer: &'a Timer) -> Result<Call<'a>, String> {
        let outputs = request.header["outputs"].list();
        let mut views = Vec::new();
        for (name, tensor) in request.header["tensors"].fields() {
            let view = View::new(name, tensor, outputs.contains(&name.as_str().into()), memories);
            views.push(view.ok_or_else(|| format!("the Rust client cannot place {name}, which is {tensor}"))?);
        }
        for index in 0..views.len() {
            let View { name, slot, is_output, .. } = &views[index];
            let writer = views.iter().find(|other| other.is_output && other.slot == *slot && other.name != *name);
            if let (Some(writer), true) = (writer, is_output) {
                return Err(format!("the outputs {name} and {} share their memory", writer.name));
            }
            views[index].overwritten_by = writer.map(|writer| writer.name.clone());
        }
        Ok(Call { request, views, timer, elapsed: Cell::new(None) })
    }

    /// The params of the case.
    pub fn params(&self) -> &Json {
        &self.request.header["params"]
    }

    /// Runs the kernel once, or times it as often as `opdiff bench` asks.
    pub fn launch(&self, kernel: &mut dyn FnMut()) {
        match self.request.header["repeat"].size() {
            None => kernel(),
            Some(count) => self.elapsed.set(Some((self.timer)(&mut || (0..count).for_each(|_| kernel())))),
        }
    }

    fn view(&self, name: &str) -> Option<&View> {
        self.views.iter().find(|view| view.name == name)
    }

    #[track_caller]
    fn required(&self, field: &str, is_output: bool) -> &View {
        let name = wire_name(field);
        match self.view(name) {
            None => {
                panic!("the case has no operand {name}. It has {}", names(self.views.iter().map(|view| &view.name)))
            }
            Some(view) if view.is_output == is_output => view,
            Some(_) => panic!("declare {name} as an {}", if is_output { "Input" } else { "Output" }),
        }
    }

    /// A backend that says that it runs on whole buffers must have given each one back. A packed `w` is not on its device.
    pub(crate) fn check_read_back(&self) -> Result<(), String> {
        for view in self.views.iter().filter(|view| view.payload.is_some() && view.overwritten_by.is_none()) {
            let name = &view.name;
            if view.is_output && !view.lent_whole.load(Relaxed) {
                return Err(format!("under whole_buffers(), download all of {name} into {name}.buffer_mut()"));
            }
            if !view.is_output && view.packed.is_none() && view.read_back.lock().unwrap().is_none() {
                return Err(format!("under whole_buffers(), download all of {name} for {name}.read_back()"));
            }
        }
        Ok(())
    }

    /// The outputs, and then the inputs that changed. opdiff judges both, but never sees the slack.
    pub(crate) fn reply(&self, memories: &Memories) -> Result<Frame, String> {
        let outputs = self.request.header["outputs"].list().iter().filter_map(|name| self.view(name.text()?));
        let mut payloads: Vec<_> = outputs.map(|view| memories[&view.slot].payload().to_vec()).collect();
        let mut changed = Vec::new();
        for view in self.views.iter().filter(|view| view.overwritten_by.is_none()) {
            let (sent, memory) = match view.payload {
                Some(index) => (self.request.payloads[index].as_slice(), &memories[&view.slot]),
                None => continue,
            };
            if let Some(byte) = memory.stray_store() {
                return Err(view.describe_store(byte));
            }
            let read_back = view.read_back.lock().unwrap();
            let copies = [read_back.as_deref(), (!view.is_output).then(|| memory.payload())];
            let different = copies.into_iter().flatten().find(|copy| *copy != sent);
            if let Some(copy) = different {
                changed.push(view.name.as_str().into());
                payloads.push(copy.to_vec());
            }
        }
        let device_ms = self.elapsed.get().map_or(Json::Null, |time| Json::Number(time.as_secs_f64() * 1e3));
        let changed = if changed.is_empty() { Json::Null } else { Json::List(changed) };
        Ok(Frame { header: Json::object([("changed", changed), ("device_ms", device_ms)]), payloads })
    }
}

/// A field of an op's `Operands`.
pub trait Operand<'a> {
    /// The operand of this name.
    fn take(call: &'a Call, field: &str) -> Self;
}

impl<'a, T: Element> Operand<'a> for Input<'a, T> {
    #[track_caller]
    fn take(call: &'a Call, field: &str) -> Self {
        Input::new(call.required(field, false))
    }
}

impl<'a, T: Element> Operand<'a> for Output<'a, T> {
    #[track_caller]
    fn take(call: &'a Call, field: &str) -> Self {
        let view = call.required(field, true);
        assert!(!view.taken.swap(true, Relaxed), "{field} is listed twice");
        Output::new(view)
    }
}

impl<'a, T: Operand<'a>> Operand<'a> for Option<T> {
    #[track_caller]
    fn take(call: &'a Call, field: &str) -> Self {
        call.view(wire_name(field))?;
        Some(T::take(call, field))
    }
}
