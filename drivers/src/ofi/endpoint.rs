//! An endpoint, with an address vector, a completion queue and registrations of its own.
//!
//! Dropping it is the one way that libfabric promises to end operations, whatever has become of their peer.

use std::ffi::{c_int, c_void};
use std::io;
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;
use std::sync::Arc;

use slab::Slab;
use stratos_libfabric_sys::*;

use super::domain::Domain;
use super::objects::{Owned, check, failure, without_signals};
use super::operations::Contexts;
use super::wire::MAX_NAME;
use crate::system::{invalid, random_bytes};

/// The fields are dropped in order.
pub(super) struct Endpoint {
    pub(super) endpoint: Owned<fid_ep>,
    registrations: Slab<Owned<fid_mr>>,
    pub(super) queue: Owned<fid_cq>,
    addresses: Owned<fid_av>,
    pub(super) contexts: Contexts,
    descriptor: Option<c_int>,
    pub name: Vec<u8>,
    pub domain: Arc<Domain>,
}

/// Registered memory.
#[derive(Clone, Copy)]
pub(super) struct Registration {
    pub number: usize,
    pub key: u64,
}

impl Endpoint {
    /// It may have up to `operations` unfinished.
    pub fn open(domain: &Arc<Domain>, class: u32, operations: usize) -> io::Result<Endpoint> {
        let (info, can_sleep) = (domain.device.info.in_class(class)?, domain.device.traits.can_sleep);
        let (mut of_addresses, mut of_queue) = (fi_av_attr::default(), fi_cq_attr::default());
        of_addresses.r#type = FI_AV_TABLE;
        (of_queue.size, of_queue.format) = (operations, FI_CQ_FORMAT_TAGGED);
        of_queue.wait_obj = if can_sleep { FI_WAIT_FD } else { FI_WAIT_NONE };
        let (card, mut descriptor, mut name, mut len) = (domain.domain.get(), -1, vec![0; MAX_NAME], MAX_NAME);
        // SAFETY: the domain is open, each call stores what it opens, and every other pointer is valid for its call.
        without_signals(|| unsafe {
            let addresses = Owned::open("keep addresses", |it| fi_av_open(card, &mut of_addresses, it, null_mut()))?;
            let queue = Owned::open("open a queue", |it| fi_cq_open(card, &mut of_queue, it, null_mut()))?;
            let endpoint = Owned::open("open an endpoint", |it| fi_endpoint(card, info.as_ptr(), it, null_mut()))?;
            let bound = check("bind addresses", fi_ep_bind(endpoint.get(), addresses.fid(), 0))
                .and_then(|()| check("bind a queue", fi_ep_bind(endpoint.get(), queue.fid(), FI_TRANSMIT | FI_RECV)));
            if let Err(error) = bound {
                // Closing an endpoint that is not bound crashes libfabric 1.17.
                std::mem::forget((endpoint, queue, addresses, domain.clone()));
                return Err(error);
            }
            check("enable an endpoint", fi_enable(endpoint.get()))?;
            check("name an endpoint", fi_getname(endpoint.fid(), name.as_mut_ptr().cast(), &mut len))?;
            name.truncate(len);
            if can_sleep {
                check("sleep on a queue", fi_control(queue.fid(), FI_GETWAIT, (&raw mut descriptor).cast()))?;
            }
            Ok(Endpoint {
                endpoint,
                registrations: Slab::new(),
                queue,
                addresses,
                contexts: Contexts::default(),
                descriptor: can_sleep.then_some(descriptor),
                name,
                domain: domain.clone(),
            })
        })
    }

    /// Gives the address of the endpoint that a peer has named.
    pub fn insert(&mut self, name: &[u8]) -> io::Result<fi_addr_t> {
        let is_text = self.domain.device.info.get().addr_format == FI_ADDR_STR;
        if name.len() > MAX_NAME || !(is_text || name.len() == self.name.len()) {
            return Err(invalid("an endpoint's name has the wrong length"));
        }
        // The provider takes the length from the name itself, so that is followed by zeros.
        let (mut padded, mut address) = ([0_u64; MAX_NAME / 4], FI_ADDR_NOTAVAIL);
        bytemuck::bytes_of_mut(&mut padded)[..name.len()].copy_from_slice(name);
        // SAFETY: there is room for one address of any format.
        match unsafe { fi_av_insert(self.addresses.get(), padded.as_ptr().cast(), 1, &mut address, 0, null_mut()) } {
            1 if address != FI_ADDR_NOTAVAIL => Ok(address),
            code => Err(failure("take the peer's address", if code < 0 { code } else { FI_EINVAL })),
        }
    }

    /// # Safety
    /// The address is one that `insert` gave, and no operation to it is unfinished or is started later.
    pub unsafe fn remove(&mut self, mut address: fi_addr_t) {
        // SAFETY: as above. If the provider cannot remove it, the entry stays.
        unsafe { fi_av_remove(self.addresses.get(), &mut address, 1, 0) };
    }

    /// # Safety
    /// The memory stays valid until it is deregistered, or the endpoint has been dropped.
    pub unsafe fn register(&mut self, start: *mut u8, len: usize, access: u64) -> io::Result<Registration> {
        let (card, key) = (self.domain.domain.get(), u64::from_ne_bytes(random_bytes()?) & self.domain.key_mask());
        // SAFETY: the caller vouches for the memory, and the objects are open.
        unsafe {
            let register = |it| fi_mr_reg(card, start.cast(), len, access, 0, key, 0, it, null_mut());
            let region = Owned::open("register memory (see `ulimit -l`)", register)?;
            if self.domain.demands(FI_MR_ENDPOINT) {
                check("bind memory", fi_mr_bind(region.get(), self.endpoint.fid(), 0))?;
                check("enable memory", fi_mr_enable(region.get()))?;
            }
            Ok(Registration { key: fi_mr_key(region.get()), number: self.registrations.insert(region) })
        }
    }

    /// Registers the memory of this end's own operations, if the provider demands that, and gives its number.
    ///
    /// # Safety
    /// As for `register`.
    pub unsafe fn register_local(&mut self, start: *mut u8, len: usize, access: u64) -> io::Result<Option<usize>> {
        // SAFETY: the caller vouches for the memory.
        let register = |this: &mut Self| unsafe { this.register(start, len, access) };
        Ok(if self.domain.demands(FI_MR_LOCAL) { Some(register(self)?.number) } else { None })
    }

    pub fn deregister(&mut self, number: usize) {
        self.registrations.remove(number);
    }

    /// What an operation passes for its memory.
    pub(super) fn describe(&self, registration: Option<usize>) -> *mut c_void {
        // SAFETY: the registration is open.
        registration.map_or(null_mut(), |number| unsafe { fi_mr_desc(self.registrations[number].get()) })
    }

    /// `None` if the provider cannot be slept on.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: it lasts as long as the queue.
        self.descriptor.map(|descriptor| unsafe { BorrowedFd::borrow_raw(descriptor) })
    }

    /// Asks the descriptor to tell of the next event, and gives whether it will; or `None`, if the queue must be read.
    pub fn arm(&mut self) -> Option<bool> {
        // SAFETY: the queue is open, and is this fabric's.
        let code = self.descriptor.map(|_| unsafe { fi_trywait(self.domain.fabric.get(), &mut self.queue.fid(), 1) });
        (code != Some(-FI_EAGAIN)).then_some(code == Some(0))
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        // An endpoint cannot be closed while memory is bound to it. Other memory has to outlast its operations.
        if self.domain.demands(FI_MR_ENDPOINT) {
            self.registrations.clear();
        }
    }
}
