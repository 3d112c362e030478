//! What a session has learnt of its links from the traffic that passed.

use std::time::Duration;

use crate::{Peer, Result, Session};

/// How long a message is expected to take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Forecast {
    /// From the start of the send to the end of the receive.
    pub time: Duration,
    /// How far off such forecasts have lately been, on average. For a guess it is as long as `time`.
    pub error: Duration,
    /// Whether the traffic so far bears on this size: it has shown the bandwidth, or has had messages of about this
    /// size, or, for a small message, has shown the latency. Otherwise it is a guess.
    pub measured: bool,
}

/// One open link to a peer.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Link {
    /// The driver that carries it, such as `"tcp"`.
    pub driver: &'static str,
    /// Its rail, as [`Session::rails`] names it. A session's link to itself is on none of those.
    pub rail: String,
    /// The seconds that a short message takes, one way, when both ends are polling.
    pub latency: Estimate,
    /// The bytes per second that payloads have had on their way to the peer, beside whatever else used the rail.
    pub bandwidth: Estimate,
}

/// The next sample of some figure, by the predictor that has lately been the least wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// The prediction. With no samples it is the driver's guess.
    pub value: f64,
    /// The predictor's mean absolute error, in the same unit. With under two samples it is as large as `value`.
    pub error: f64,
    /// How many samples there have been.
    pub samples: u64,
    /// The predictor, in words for people, such as `"median of 5"`.
    pub predictor: &'static str,
}

impl Session {
    /// How long a message of `bytes` to `peer` would take, if its receive is posted and nothing is queued ahead of it.
    ///
    /// The figures come from the messages over 256 KiB, some shorter ones and the synchronous ones that this session has
    /// sent to the peer. They are for a flow with no rate cap and no pin. The call never waits, and opens no link.
    ///
    /// ```
    /// use stratos::Qos;
    /// use stratos::sim::{Cluster, Model};
    ///
    /// let cluster = Cluster::new(2, Model::default().bandwidth(100_000_000))?;
    /// let (sender, receiver) = (cluster.session(0), cluster.session(1));
    /// let _receive = receiver.flow(1, Qos::fifo())?.irecv_vec::<u8>(receiver.peer(0)?, 0)?;
    /// sender.flow(1, Qos::fifo())?.send(sender.peer(1)?, 0, &vec![0_u8; 4_000_000])?;
    ///
    /// let forecast = sender.forecast(sender.peer(1)?, 50_000_000)?;
    /// assert!(forecast.measured);
    /// assert!((500..505).contains(&forecast.time.as_millis())); // Headers take a little.
    /// # Ok::<(), stratos::Error>(())
    /// ```
    pub fn forecast(&self, peer: Peer, bytes: usize) -> Result<Forecast> {
        let engine = self.shared.lock();
        engine.core.check_peer(peer)?;
        Ok(engine.core.forecast(peer.index, bytes))
    }

    /// The links that are open to `peer`, one on each rail that reaches it. The first is the one that opened first.
    pub fn links(&self, peer: Peer) -> Result<Vec<Link>> {
        let engine = self.shared.lock();
        engine.core.check_peer(peer)?;
        Ok(engine.driver_to(peer.index).map_or_else(Vec::new, |driver| engine.core.links_to(peer.index, driver)))
    }

    /// The names of the rails that this session can use, to which [`Qos::with_rail`](crate::Qos::with_rail) pins a
    /// flow.
    pub fn rails(&self) -> Vec<String> {
        self.shared.lock().core.usable_rails().to_vec()
    }
}
