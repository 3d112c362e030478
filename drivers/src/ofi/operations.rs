//! Starting an endpoint's operations, and reading their completions.
//!
//! The caller gives each a small number that no unfinished one has. A start gives false if it is to be tried again.

use std::ffi::{c_int, c_void};
use std::io;
use std::mem::MaybeUninit;

use stratos_libfabric_sys::*;

use super::endpoint::Endpoint;
use super::objects::failure;
use crate::{Direction, RegionCopy};

/// The most completions read at once. Trades calls against the time for which the express lane is not looked at.
const BATCH: usize = 16;

#[repr(C)]
struct Context {
    lent: fi_context2,
    number: usize,
}

/// What operations lend to the provider, by their numbers. It may write to them at any time, so they are raw.
#[derive(Default)]
pub(super) struct Contexts(Vec<*mut Context>);

// SAFETY: they are owned.
unsafe impl Send for Contexts {}

impl Contexts {
    fn get(&mut self, number: usize) -> *mut c_void {
        while self.0.len() <= number {
            self.0.push(Box::into_raw(Box::new(Context { lent: fi_context2::default(), number: self.0.len() })));
        }
        self.0[number].cast()
    }
}

impl Drop for Contexts {
    fn drop(&mut self) {
        // SAFETY: they came from boxes, and their endpoint has been closed.
        self.0.iter().for_each(|&context| drop(unsafe { Box::from_raw(context) }));
    }
}

/// The memory of an operation, and the number of its registration if it needs one.
#[derive(Clone, Copy)]
pub(super) struct Buffer {
    pub start: *mut u8,
    pub len: usize,
    pub registration: Option<usize>,
}

// SAFETY: this is a description; whoever starts an operation vouches for the memory.
unsafe impl Send for Buffer {}

#[derive(Clone, Copy)]
pub(super) struct Completion {
    /// `None` for the failure of an inject, or of something of the provider's own.
    pub number: Option<usize>,
    /// The length of what was received, or an error's code.
    pub outcome: Result<usize, c_int>,
}

fn started(what: &str, code: isize) -> io::Result<bool> {
    match code as c_int {
        0 => Ok(true),
        code if code == -FI_EAGAIN => Ok(false),
        code => Err(failure(what, code)),
    }
}

impl Endpoint {
    /// Sends up to the provider's inject size, with no completion.
    pub fn inject(&mut self, bytes: &[u8], to: fi_addr_t) -> io::Result<bool> {
        // SAFETY: the provider has done with the bytes when the call returns.
        started("send", unsafe { fi_inject(self.endpoint.get(), bytes.as_ptr().cast(), bytes.len(), to) })
    }

    /// # Safety
    /// The buffer stays valid, and is left alone, until the operation has completed or the endpoint has been dropped.
    pub unsafe fn send(&mut self, number: usize, buffer: Buffer, to: fi_addr_t) -> io::Result<bool> {
        let (memory, context) = (self.describe(buffer.registration), self.contexts.get(number));
        // SAFETY: the caller vouches for the buffer.
        started("send", unsafe { fi_send(self.endpoint.get(), buffer.start.cast(), buffer.len, memory, to, context) })
    }

    /// # Safety
    /// As for `send`.
    pub unsafe fn receive(&mut self, number: usize, buffer: Buffer) -> io::Result<bool> {
        let (memory, context) = (self.describe(buffer.registration), self.contexts.get(number));
        let Buffer { start, len, .. } = buffer;
        // SAFETY: the caller vouches for the buffer.
        started("receive", unsafe { fi_recv(self.endpoint.get(), start.cast(), len, memory, FI_ADDR_UNSPEC, context) })
    }

    /// Starts a copy, which completes only once its bytes are in their place.
    ///
    /// # Safety
    /// As for `send`, of the copy's local slice.
    pub unsafe fn copy(
        &mut self,
        number: usize,
        copy: &RegionCopy,
        registration: Option<usize>,
        peer: fi_addr_t,
    ) -> io::Result<bool> {
        let ([key, base], len) = (copy.key, copy.len);
        let (local, mut memory) =
            (libc::iovec { iov_base: copy.local.cast(), iov_len: len }, self.describe(registration));
        let message = fi_msg_rma {
            msg_iov: &local,
            desc: &mut memory,
            iov_count: 1,
            addr: peer,
            rma_iov: &fi_rma_iov { addr: base.wrapping_add(copy.offset as u64), len, key },
            rma_iov_count: 1,
            context: self.contexts.get(number),
            data: 0,
        };
        // SAFETY: the caller vouches for the local slice, and the peer's provider checks the remote one.
        started("copy", unsafe {
            match copy.direction {
                Direction::Push => fi_writemsg(self.endpoint.get(), &message, FI_COMPLETION | FI_DELIVERY_COMPLETE),
                Direction::Pull => fi_readmsg(self.endpoint.get(), &message, FI_COMPLETION),
            }
        })
    }

    /// Lets the provider make progress, and adds some of what has completed.
    pub fn complete(&mut self, completions: &mut Vec<Completion>) -> io::Result<()> {
        // SAFETY: a context is null, or one that an operation lent. The provider writes only to its first field.
        let number =
            |context: *mut c_void| (!context.is_null()).then(|| unsafe { (*context.cast::<Context>()).number });
        let mut entries = [MaybeUninit::<fi_cq_tagged_entry>::uninit(); BATCH];
        // SAFETY: there is room for that many entries, of the queue's format.
        match unsafe { fi_cq_read(self.queue.get(), entries.as_mut_ptr().cast(), BATCH) } as c_int {
            count @ 0.. => completions.extend(entries[..count as usize].iter().map(|entry| {
                // SAFETY: the provider has written this many.
                let (context, len) = unsafe { ((*entry.as_ptr()).op_context, (*entry.as_ptr()).len) };
                Completion { number: number(context), outcome: Ok(len) }
            })),
            code if code == -FI_EAVAIL => {
                let mut entry = fi_cq_err_entry::default();
                // SAFETY: the entry has room for the fields of later versions.
                if unsafe { fi_cq_readerr(self.queue.get(), &mut entry, 0) } == 1 {
                    // A provider may put a context of its own in an error.
                    let number = self.contexts.0.iter().position(|context| context.cast() == entry.op_context);
                    completions.push(Completion { number, outcome: Err(entry.err) });
                }
            }
            code if code == -FI_EAGAIN || code == -FI_EINTR => {}
            code => return Err(failure("read a queue", code)),
        }
        Ok(())
    }
}
