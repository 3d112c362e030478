//! Noticing a host that has vanished, by a third connection that carries nothing but the kernels' keep-alive probes.
//!
//! A lane cannot do this. It sends no probes while it has bytes in flight, and a time limit on those would also end it
//! when its peer has merely stopped reading.

use std::io;
use std::time::Duration;

use socket2::{Socket, TcpKeepalive};

/// The silence before the first probe, the time between those that go unanswered, and the silence that ends it all.
///
/// The kernel counts the first two in seconds, and looks at the last only when a probe is due.
fn times(limit: Duration) -> [Duration; 3] {
    let [idle, interval] = [6, 60].map(|part| Duration::from_secs((limit.as_secs() / part).max(1)));
    [idle, interval, limit.saturating_sub(interval * 3 / 2).max(idle + interval / 2)]
}

/// Has the kernel fail `socket` within `limit` of the last sign of life from the other host.
pub(super) fn start(socket: &Socket, limit: Duration) -> io::Result<()> {
    let [idle, interval, silence] = times(limit);
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(idle).with_interval(interval))?;
    socket.set_tcp_user_timeout(Some(silence))
}

/// Why a pulse has stopped.
pub(super) fn cause(socket: &Socket, limit: Duration) -> io::Error {
    match socket.take_error() {
        Ok(Some(error)) if !matches!(error.kind(), io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe) => {
            let problem = format!("its host was silent for about {} s; see STRATOS_PEER_TIMEOUT", limit.as_secs());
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
        assert_eq!(times(Duration::from_secs(30)).map(|time| time.as_millis()), [5000, 1000, 28_500]);
        for limit in (2..=86_400).map(Duration::from_secs) {
            let [idle, interval, silence] = times(limit);
            let end = (1..).map(|probes| idle + interval * probes).find(|&due| due >= silence).unwrap();
            assert!(end <= limit && end * 3 >= limit * 2 && idle.as_secs() < 32_768, "{limit:?}");
        }
    }
}
