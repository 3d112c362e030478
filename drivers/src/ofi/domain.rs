//! An open card, which its endpoints share.

use std::io;
use std::ptr::null_mut;

use stratos_libfabric_sys::*;

use super::devices::Device;
use super::objects::{Owned, library, without_signals};

/// The fields are dropped in order.
pub(super) struct Domain {
    pub domain: Owned<fid_domain>,
    pub fabric: Owned<fid_fabric>,
    pub device: Device,
}

// SAFETY: it is shared only by endpoints, and those are all behind the driver's lock.
unsafe impl Sync for Domain {}

impl Domain {
    pub fn open(device: Device) -> io::Result<Domain> {
        let (library, info) = (library()?, device.info.clone());
        // SAFETY: each call stores what it opens, and reads a description that outlives that.
        without_signals(|| unsafe {
            let fabric = Owned::open("open a fabric", |it| library.fi_fabric(info.get().fabric_attr, it, null_mut()))?;
            let domain = Owned::open("open a card", |it| fi_domain(fabric.get(), info.as_ptr(), it, null_mut()))?;
            Ok(Domain { domain, fabric, device })
        })
    }

    /// Whether the provider registers memory in this mode, which is one of `FI_MR_*`.
    pub fn demands(&self, mode: i32) -> bool {
        self.device.info.parts().0.mr_mode & mode != 0
    }

    pub fn inject_size(&self) -> usize {
        self.device.info.parts().2.inject_size
    }

    pub fn max_transfer(&self) -> usize {
        self.device.info.parts().1.max_msg_size
    }

    /// The bits that a key may have.
    pub fn key_mask(&self) -> u64 {
        u64::MAX >> (64 - 8 * self.device.info.parts().0.mr_key_size.clamp(1, 8))
    }
}
