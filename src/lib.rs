//! Message passing for clusters, in which an urgent message stays fast while bulk data fills the link.
//!
//! A [`Session`] is one endpoint. It sends to its [`Peer`]s on [`Flow`]s, each of which has a [`Qos`].
//!
//! ```
//! use stratos::{Priority, Qos, Session};
//!
//! let session = Session::from_env()?; // under `stratos run`; alone, it is rank 0 of 1
//! let next = session.peer((session.rank() + 1) % session.size())?;
//! let control = session.flow(1, Qos::priority(Priority::HIGH))?;
//! let bulk = session.flow(2, Qos::priority(Priority::LOW))?;
//!
//! let sending = bulk.isend(next, 0, vec![0.5_f64; 1 << 20])?; // owns its buffer, and gives it back
//! control.send(next, 7, &[42_u32])?; // overtakes it
//!
//! let mut step = [0_u32];
//! control.recv(stratos::Any, 7, &mut step)?;
//! let (_, snapshot) = bulk.recv_vec::<f64>(stratos::Any, 0)?;
//! sending.wait()?;
//! assert_eq!((step, snapshot.len()), ([42], 1 << 20));
//! session.close()?;
//! # Ok::<(), stratos::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | send or receive, and wait | [`Flow::send`], [`Flow::recv`], [`Flow::recv_vec`] |
//! | go on meanwhile | [`Flow::isend`], [`Flow::irecv`], or on borrowed buffers [`Session::scope`] |
//! | wait for many | [`wait_any`], [`wait_all`], [`CompletionQueue`], [`Request::then`], `.await` |
//! | send scattered data | a tuple, [`Segments`], [`Strided`] |
//! | reduce, broadcast, gather and the like | [`Group`] |
//! | look before receiving | [`Flow::probe`], [`Flow::claim`] |
//! | join processes started apart | [`Session::address`], [`Session::connect`] |
//! | hear of peers that join, leave or fail | [`Session::events`] |
//! | know how long a message will take | [`Session::forecast`], [`Session::links`] |
//! | see which flow waits | [`Flow::counters`], [`Builder::stats`], [`Builder::trace`] |
//! | write a policy, and test it | [`policy`], [`sim`] |
//! | wrap the library for C | [`raw`] |

mod address;
mod background;
mod builder;
mod collective;
mod data;
mod engine;
mod envelope;
mod error;
mod events;
mod flow;
mod forecast;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod key;
mod launch;
mod message;
mod observe;
mod protocol;
mod qos;
mod queue;
pub mod raw;
mod request;
mod scope;
mod sender;
mod session;
mod setup;
mod shared;
pub mod sim;

pub use bytemuck::{self, Pod};
pub use bytes::{Bytes, BytesMut};

pub use self::address::Address;
pub use self::background::ProgressThread;
pub use self::builder::{Builder, Strategy};
pub use self::collective::{Collective, Group, Integer, Number, Op};
pub use self::data::{Borrowed, Contiguous, Data, DataMut, Owned, Segments, Strided};
pub use self::envelope::{Any, Peer, PeerFilter, Status, TagFilter};
pub use self::error::{Error, Failed, Result};
pub use self::events::{Event, Events};
pub use self::flow::Flow;
pub use self::forecast::{Estimate, Forecast, Link};
pub use self::key::Key;
pub use self::message::Message;
pub use self::observe::Counters;
pub use self::qos::{Copying, Priority, Qos, Reactivity};
pub use self::queue::CompletionQueue;
pub use self::request::{Completion, Request, wait_all, wait_any};
pub use self::scope::Scope;
pub use self::sender::Sender;
pub use self::session::Session;
pub use self::setup::Survey;

/// Policies of your own: implement [`Policy`](policy::Policy), and give it to [`Builder::policy`].
pub mod policy {
    pub use stratos_strategies::{Message, Policy, Urgency};
}

/// Runs the manual's samples as tests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/collectives.md")]
    struct Collectives;
    #[doc = include_str!("../docs/observing.md")]
    struct Observing;
    #[doc = include_str!("../docs/rails.md")]
    struct Rails;
}
