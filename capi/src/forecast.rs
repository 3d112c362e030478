//! How long a transfer would take.

use stratos::Forecast;

use crate::cast::{Growing, fill, nanoseconds};
use crate::peer::stratos_peer;
use crate::result::{guard, stratos_result};
use crate::session::{owner_of, stratos_session};

/// A transfer's expected time. Set `size` before the call that fills it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct stratos_forecast {
    /// `sizeof(stratos_forecast)`
    pub size: usize,
    /// Nanoseconds from the send until the message has been received.
    pub time: u64,
    /// The mean absolute error of that time, in nanoseconds.
    pub error: u64,
    /// 1 if the figures come from traffic to this peer, and 0 while they are only a first guess.
    pub measured: u32,
    /// For later versions.
    pub reserved: u32,
}

// SAFETY: it is `repr(C)`, starts with its size, and is all integers with no padding.
unsafe impl Growing for stratos_forecast {
    const NAME: &'static str = "stratos_forecast";
    const FIRST_SIZE: usize = 32;
}

impl From<Forecast> for stratos_forecast {
    fn from(forecast: Forecast) -> stratos_forecast {
        stratos_forecast {
            size: size_of::<stratos_forecast>(),
            time: nanoseconds(forecast.time),
            error: nanoseconds(forecast.error),
            measured: forecast.measured.into(),
            reserved: 0,
        }
    }
}

/// Says how long a message of `bytes` to a peer would take, if its receive is posted and the links are free. It never
/// blocks. A time too long to count is STRATOS_FOREVER.
///
/// The session learns from the large or synchronous messages that it sends to that peer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_session_forecast(
    session: Option<&stratos_session>,
    peer: stratos_peer,
    bytes: usize,
    forecast: *mut stratos_forecast,
) -> stratos_result {
    let make = || Ok(owner_of(session)?.session.forecast(peer.get()?, bytes)?.into());
    // SAFETY: the header's rules.
    guard(|| unsafe { fill(forecast, "forecast", make) })
}
