//! Keeps what kernels print out of the frames.

use std::io::{Result, Write};

/// Takes this file descriptor for the frames, and makes stdout a copy of stderr, for C libraries too.
#[cfg(unix)]
pub fn take_for_frames(descriptor: i32) -> Result<Box<dyn Write>> {
    use std::os::unix::io::BorrowedFd;

    extern "C" {
        fn dup2(from: i32, to: i32) -> i32;
    }

    // SAFETY: the descriptor is stdout, or one that the command line opened for this, and nothing closes it.
    let frames = unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned()?;
    // SAFETY: stdout stays open, and only leads elsewhere.
    if unsafe { dup2(2, 1) } < 0 {
        return Err(std::io::Error::last_os_error());
    }
    Ok(Box::new(std::fs::File::from(frames)))
}

/// Here a kernel must print with `eprintln!`.
#[cfg(not(unix))]
pub fn take_for_frames(_: i32) -> Result<Box<dyn Write>> {
    Ok(Box::new(std::io::stdout()))
}
