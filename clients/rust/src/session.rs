//! Answers opdiff's requests.

use crate::backend::Backend;
use crate::call::{load, Call, Memories, Slot};
use crate::frame::Frame;
use crate::json::Json;
use crate::stdio::take_for_frames;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, PoisonError};
use std::{io, process};

/// The first panic of the current request. A kernel's worker thread panics before the thread that joins it.
static FIRST_PANIC: Mutex<Option<String>> = Mutex::new(None);

/// The usual hook still prints, which is all that is left of a panic that aborts.
fn record_panics() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        let text = info.payload().downcast_ref::<String>().map(String::as_str);
        let message = text.or_else(|| info.payload().downcast_ref().copied()).unwrap_or("a panic");
        let place = info.location().map_or(String::new(), |at| format!(" (at {}:{})", at.file(), at.line()));
        FIRST_PANIC.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(format!("{message}{place}"));
        print(info);
    }));
}

struct Session {
    backend: Backend,
    memories: Memories,
}

impl Session {
    fn reply(&mut self, request: &Frame) -> Frame {
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| self.answer(request)));
        let panicked = FIRST_PANIC.lock().unwrap_or_else(PoisonError::into_inner).take();
        self.memories.retain(|slot, _| matches!(slot, Slot::Kept(_)));
        match outcome.unwrap_or_else(|_| Err(panicked.unwrap_or_else(|| "the kernel panicked".to_owned()))) {
            Ok(reply) => reply,
            Err(error) => Frame::of([("error", Json::Text(error))]),
        }
    }

    fn answer(&mut self, request: &Frame) -> Result<Frame, String> {
        let header = &request.header;
        for id in header["drop"].list().iter().filter_map(Json::size) {
            self.memories.remove(&Slot::Kept(id));
        }
        match header["type"].text() {
            Some("hello") if header["role"].text() == Some("backend") => {
                Ok(Frame { header: self.backend.hello()?, payloads: Vec::new() })
            }
            // With a name, the error is a mistake and not something that the machine lacks.
            Some("hello") => Ok(Frame::of([
                ("error", "this program serves kernels: give it to --backend".into()),
                ("name", "UsageError".into()),
            ])),
            Some("supports") => {
                let kernel = &self.backend.kernels[self.backend.find(header)?];
                let answers = header["cases"].list().iter().map(|params| kernel.answer(params));
                Ok(Frame::of([("answers", Json::List(answers.collect()))]))
            }
            Some("run") => self.run(request),
            _ => Err(format!("the Rust client knows no request {}", header["type"])),
        }
    }

    fn run(&mut self, request: &Frame) -> Result<Frame, String> {
        load(request, &mut self.memories);
        let index = self.backend.find(&request.header)?;
        let kernel = &mut self.backend.kernels[index];
        let mut call = Call::new(request, &mut self.memories, &*self.backend.timer)?;
        kernel.pack_weights(&mut call, &mut self.memories);
        (kernel.run)(&call);
        if self.backend.whole_buffers {
            call.check_read_back()?;
        }
        call.reply(&self.memories)
    }
}

fn converse(descriptor: i32, backend: Box<dyn FnOnce() -> Backend + '_>) -> io::Result<()> {
    let mut frames = take_for_frames(descriptor)?;
    // The panic's message is then the last output, with no summary of libtest after it.
    let backend = panic::catch_unwind(AssertUnwindSafe(backend)).unwrap_or_else(|_| process::exit(101));
    let mut session = Session { backend, memories: Memories::new() };
    record_panics();
    let mut input = io::stdin().lock();
    while let Some(request) = Frame::read(&mut input)? {
        session.reply(&request).write(&mut frames)?;
    }
    // Packed weights go before the kernels, which may own their device.
    session.memories.clear();
    Ok(())
}

/// Writes frames to this file descriptor.
pub(crate) fn serve_on(descriptor: i32, backend: Box<dyn FnOnce() -> Backend + '_>) -> ! {
    if let Err(error) = converse(descriptor, backend) {
        eprintln!("error: {error}. Start this program with `opdiff run --backend exec:PROGRAM`");
        process::exit(2);
    }
    process::exit(0)
}

/// The `main` of a program for `opdiff run --backend exec:PROGRAM`, and for `model`, `bench` and `gate`.
///
/// It sends stdout to stderr, calls `backend` for a [`Backend`] or a [`Kernel`](crate::Kernel), and exits when opdiff ends.
pub fn serve<B: Into<Backend>>(backend: impl FnOnce() -> B) -> ! {
    serve_on(1, Box::new(|| backend().into()))
}
