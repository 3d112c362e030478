//! Noticing a host that has vanished, by a third connection that carries nothing but the kernels' keep-alive probes.
//!
//! A lane cannot do this. It sends no probes while it has bytes in flight, and a time limit on those would also end it
//! when its peer has merely stopped reading.

use std::io;
use std::time::Duration;

use socket2::{Socket, TcpKeepalive};

/// The seconds between probes, and how many such steps of silence end the connection.
///
/// They fill up to 7/8 of the limit, since the kernel's timers may be late by an eighth.
fn steps(limit: Duration) -> (u64, u64) {
    let step = (limit.as_secs() / 6).max(1);
    (step, (limit.as_secs() * 7 / 8 / step).max(2))
}

/// Has the kernel fail `socket` within `limit` of the last sign of life from the other host.
pub(super) fn start(socket: &Socket, limit: Duration) -> io::Result<()> {
    let (step, count) = steps(limit);
    let step = Duration::from_secs(step);
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(step).with_interval(step))?;
    // The kernel looks at this when a probe is due.
    socket.set_tcp_user_timeout(Some(step * count as u32 - step / 2))
}

/// Why a pulse has stopped.
pub(super) fn cause(socket: &Socket, limit: Duration) -> io::Error {
    match socket.take_error() {
        Ok(Some(error)) if !matches!(error.kind(), io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe) => {
            let (step, count) = steps(limit);
            let problem = format!("its host was silent for {} s; see STRATOS_PEER_TIMEOUT", step * count);
            io::Error::new(io::ErrorKind::TimedOut, problem)
        }
        _ => io::ErrorKind::ConnectionReset.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ntest::timeout(10_000)]
    fn the_probes_fit_every_limit_and_use_most_of_it() {
        assert_eq!(steps(Duration::from_secs(30)), (5, 5));
        for limit in 2..=86_400 {
            let (step, count) = steps(Duration::from_secs(limit));
            assert!(step * count <= limit && 3 * step * count >= 2 * limit && step < 32_768, "{limit}");
        }
    }
}
