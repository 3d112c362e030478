//! Plain sockets to the listener of a session that the job itself has made.

use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, TcpStream};
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketType,
};
use stratos::Address;

pub struct Stranger(OwnedFd);

/// What follows the host in a driver's part of an address: the port for `tcp` and `ofi`, and the socket's name for
/// `shm`.
pub fn listener_of(address: &Address, driver: &str) -> Option<String> {
    let text = address.to_string();
    let part = text.split('/').find_map(|part| part.strip_prefix(driver))?;
    part.split(',').nth(1).map(Into::into)
}

impl Stranger {
    /// The session has one driver, and is on this host.
    pub fn connect(address: &Address) -> Stranger {
        if let Some(port) = listener_of(address, "tcp").or_else(|| listener_of(address, "ofi")) {
            return Stranger(TcpStream::connect((Ipv4Addr::LOCALHOST, port.parse().unwrap())).unwrap().into());
        }
        let name = format!("stratos-{}", listener_of(address, "shm").unwrap());
        let socket = net::socket(AddressFamily::UNIX, SocketType::SEQPACKET, None).unwrap();
        net::connect(&socket, &SocketAddrUnix::new_abstract_name(name.as_bytes()).unwrap()).unwrap();
        Stranger(socket)
    }

    pub fn say(self, bytes: &[u8]) -> Stranger {
        self.pass(bytes, &[])
    }

    /// Sends bytes with descriptors. It may have been dropped already.
    pub fn pass(self, bytes: &[u8], descriptors: &[BorrowedFd<'_>]) -> Stranger {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(16))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        assert!(descriptors.is_empty() || control.push(SendAncillaryMessage::ScmRights(descriptors)));
        match net::sendmsg(&self.0, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL) {
            Ok(_) | Err(Errno::PIPE | Errno::CONNRESET) => self,
            Err(error) => panic!("{error}"),
        }
    }

    /// Waits for the session to say something, or to hang up.
    pub fn is_answered(&self) -> bool {
        matches!(net::recv(&self.0, &mut [0], RecvFlags::PEEK), Ok((1.., _)))
    }

    /// Whether the session has hung up. What it said before is skipped.
    pub fn is_dropped(&self) -> bool {
        loop {
            match net::recv(&self.0, &mut [0; 256], RecvFlags::DONTWAIT) {
                Ok((0, _)) | Err(Errno::CONNRESET | Errno::PIPE) => return true,
                Ok(_) => {}
                Err(Errno::AGAIN) => return false,
                Err(error) => panic!("{error}"),
            }
        }
    }
}
