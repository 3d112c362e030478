//! The transfer layer: it moves bytes, and knows no tags or policies.
//!
//! A [`Driver`] opens [`Link`]s. A link has two [`Lane`]s, each an ordered, reliable stream of frames in both
//! directions, and may offer [`Regions`] to move bytes with no copy in between. No call blocks.
//!
//! ```
//! use stratos_drivers::{Driver, Events, LinkEvent, local::Local, Effort};
//!
//! let (mut driver, mut events) = (Local::default(), Events::default());
//! driver.dial("")?;
//! driver.poll(Effort::All, &mut events);
//! let Some(LinkEvent::Opened(_, mut link)) = events.links.pop() else { panic!() };
//!
//! link.senders[0].reserve(4, 0).unwrap().put(7_u32);
//! link.senders[0].commit(&[])?;
//! let mut frame = link.receivers[0].head()?.unwrap();
//! assert_eq!(frame.head.get::<u32>(), Some(7));
//! # Ok::<(), std::io::Error>(())
//! ```

mod cursor;
mod door;
mod driver;
mod fork;
#[cfg(any(all(test, not(loom)), fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod link;
pub mod local;
pub mod ofi;
mod profile;
mod region;
pub mod shm;
pub mod sim;
mod system;
pub mod tcp;

pub use cursor::{Reader, Writer};
pub use driver::{Driver, Effort, Events, LinkEvent, LinkId, Ready, Wake};
pub use fork::fork_generation;
pub use link::{Frame, Lane, Link, Receiver, Sender, ShortHead};
pub use profile::Profile;
pub use region::{Attempt, Direction, RegionCopy, RegionKey, Regions};
pub use system::{describe_error, random_bytes};
