//! A set of kernels, and the device that they run on.

use crate::json::Json;
use crate::kernel::{AnyKernel, Kernel};
use std::time::{Duration, Instant};

pub type Timer = dyn Fn(&mut dyn FnMut()) -> Duration;

/// Kernels that are checked together. One [`Kernel`] converts into a backend of its own.
#[must_use]
pub struct Backend {
    name: String,
    adapter: String,
    absent: Option<String>,
    gpu: bool,
    pub(crate) whole_buffers: bool,
    timer_label: String,
    pub(crate) timer: Box<Timer>,
    pub(crate) kernels: Vec<AnyKernel>,
}

fn host_clock(launches: &mut dyn FnMut()) -> Duration {
    let start = Instant::now();
    launches();
    start.elapsed()
}

impl Backend {
    /// A backend with this name in reports, whose kernels work on the memory that they are given.
    pub fn new(name: &str) -> Self {
        Backend {
            name: name.to_owned(),
            adapter: format!("{} processor", std::env::consts::ARCH),
            absent: None,
            gpu: false,
            whole_buffers: false,
            timer_label: "std::time::Instant".to_owned(),
            timer: Box::new(host_clock),
            kernels: Vec::new(),
        }
    }

    /// In place of a backend that this machine cannot run. opdiff skips it, with this reason.
    pub fn absent(reason: &str) -> Self {
        Backend { absent: Some(reason.to_owned()), ..Backend::new("absent") }
    }

    /// Adds a kernel.
    pub fn kernel<P>(mut self, kernel: Kernel<P>) -> Self {
        self.kernels.push(kernel.0);
        self
    }

    /// Its kernels run on this GPU, and get the allowance for a GPU's `sin`, `cos` and f16.
    ///
    /// Stray stores there go unseen, and the report says so, unless it also has [`whole_buffers`](Self::whole_buffers).
    pub fn gpu(self, adapter: &str) -> Self {
        Backend { gpu: true, adapter: adapter.to_owned(), ..self }
    }

    /// Its kernels upload each operand's whole `buffer()`, and download it afterwards: an output into
    /// [`buffer_mut`](crate::Output::buffer_mut), and an input for [`read_back`](crate::Input::read_back). That puts the
    /// guard bands on the device. A case in which a kernel leaves one out is an error.
    pub fn whole_buffers(self) -> Self {
        Backend { whole_buffers: true, ..self }
    }

    /// The clock for `opdiff bench`, in place of the host's. `time` calls its argument once, which runs the kernel many
    /// times, and gives the time that the device spent on that.
    pub fn timer(self, label: &str, time: impl Fn(&mut dyn FnMut()) -> Duration + 'static) -> Self {
        Backend { timer_label: label.to_owned(), timer: Box::new(time), ..self }
    }

    pub(crate) fn hello(&self) -> Result<Json, String> {
        if let Some(reason) = &self.absent {
            return Err(reason.clone());
        }
        let mut ops: Vec<(&str, Vec<Json>)> = Vec::new();
        for kernel in &self.kernels {
            match ops.iter_mut().find(|(op, _)| *op == kernel.op) {
                Some((_, kernels)) => kernels.push(kernel.describe()),
                None => ops.push((kernel.op, vec![kernel.describe()])),
            }
        }
        let entry = |mut kernels: Vec<Json>| if kernels.len() == 1 { kernels.remove(0) } else { Json::List(kernels) };
        Ok(Json::object([
            ("name", self.name.as_str().into()),
            ("adapter", self.adapter.as_str().into()),
            ("ops", Json::object(ops.into_iter().map(|(op, kernels)| (op, entry(kernels))))),
            ("gpu", Json::Bool(self.gpu)),
            ("guards", Json::Bool(!self.gpu || self.whole_buffers)),
            ("keeps", Json::Bool(true)),
            ("timer", self.timer_label.as_str().into()),
        ]))
    }

    /// The place of the kernel that a request names.
    pub(crate) fn find(&self, request: &Json) -> Result<usize, String> {
        let (op, name) = (request["op"].text(), request["kernel"].text());
        let found = self.kernels.iter().position(|kernel| Some(kernel.op) == op && kernel.name.as_deref() == name);
        found.ok_or_else(|| format!("{} has no such kernel for {}", self.name, request["op"]))
    }
}

impl<P> From<Kernel<P>> for Backend {
    fn from(kernel: Kernel<P>) -> Backend {
        Backend::new("rust").kernel(kernel)
    }
}
