//! A simulated cluster that checks each message, and notes when it arrives.
//!
//! Times are in nanoseconds. The default link moves a byte in each, so a number of bytes is also a time.

use std::cell::Cell;
use std::sync::{Arc, LazyLock, OnceLock, Weak};
use std::time::Duration;

use stratos::sim::{Cluster, Model, Transit};
use stratos::{Any, Builder, Bytes, Flow, Peer, Priority, Qos, Request, Sender, Session, Strategy, TagFilter};

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;
pub const MICROSECOND: usize = 1000;
pub const MILLISECOND: usize = 1000 * MICROSECOND;

// The figures of `Model::default()`.
pub const LATENCY: usize = 5 * MICROSECOND;
pub const SLICE: usize = 8 * KIB;
pub const LOOSE_SLICE: usize = 64 * KIB;
pub const WINDOW: usize = 32 * KIB;

/// The longest message that needs no rendezvous.
pub const SMALL: usize = 8 * KIB;

/// The longest that a few urgent bytes may take: they cannot overtake the window, or the slice being sent.
pub const URGENT_TRIP: usize = LATENCY + WINDOW + SLICE;

/// What messages are cut from, each at an offset of its own.
static NOISE: LazyLock<Bytes> = LazyLock::new(|| {
    let mut bytes = vec![0; 49 * MIB];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes.into()
});

fn content(label: u32, tag: u64, len: usize) -> Bytes {
    let start = (label as usize * 4099 + tag as usize) % MIB;
    NOISE.slice(start..start + len)
}

pub fn high() -> Qos {
    Qos::priority(Priority::HIGH)
}

pub fn low() -> Qos {
    Qos::priority(Priority::LOW)
}

pub fn aggregate() -> Builder {
    Session::builder().strategy(Strategy::Aggregate)
}

/// With no floor, a lower level gets nothing while a higher one has work, so orders are exact.
pub fn no_floor() -> Builder {
    Session::builder().floor(0.0)
}

/// Each kind of link, with the default latency and bandwidth.
pub fn models() -> [Model; 6] {
    let plain = Model::default;
    let gathering = plain().gather(Duration::from_micros(10));
    [plain(), plain().cpu_bound(), plain().rdma(), plain().cpu_bound().rdma(), plain().measured(), gathering]
}

pub struct Rig {
    pub cluster: Arc<Cluster>,
    labels: Cell<u32>,
}

impl Rig {
    /// Linked ranks on the default network, with default settings.
    pub fn new(ranks: u32) -> Rig {
        Rig::on(ranks, Model::default())
    }

    pub fn on(ranks: u32, model: Model) -> Rig {
        Rig::unlinked(ranks, model, |_| Session::builder()).linked()
    }

    pub fn with(ranks: u32, settings: impl FnMut(usize) -> Builder) -> Rig {
        Rig::unlinked(ranks, Model::default(), settings).linked()
    }

    /// Until its link opens nothing can leave, so the scheduler sees all that was sent before it chooses.
    pub fn unlinked(ranks: u32, model: Model, settings: impl FnMut(usize) -> Builder) -> Rig {
        Rig { cluster: Arc::new(Cluster::with_settings(ranks, model, settings).unwrap()), labels: Cell::new(0) }
    }

    pub fn linked(self) -> Rig {
        for from in 0..self.cluster.session(0).size() {
            for to in 0..from {
                self.cluster.session(from).connect(self.cluster.session(to).address()).unwrap();
            }
        }
        self.settle();
        self
    }

    /// Opens a new flow, which has `qos` at its sender and none at its receiver.
    pub fn route(&self, from: usize, to: usize, qos: Qos) -> Route {
        let label = self.labels.replace(self.labels.get() + 1);
        let (sender, receiver) = (self.cluster.session(from), self.cluster.session(to));
        Route {
            sender: sender.flow(label, qos).unwrap(),
            receiver: receiver.flow(label, Qos::fifo()).unwrap(),
            from: receiver.peer(from).unwrap(),
            to: sender.peer(to).unwrap(),
            cluster: Arc::downgrade(&self.cluster),
            sends: Cell::new(0),
            receives: Cell::new(0),
        }
    }

    pub fn now(&self) -> usize {
        now(&self.cluster)
    }

    pub fn run_for(&self, time: usize) {
        self.cluster.run_for(Duration::from_nanos(time as u64));
    }

    /// Runs until nothing moves, and gives the log up to then.
    pub fn settle(&self) -> Vec<Transit> {
        self.cluster.run();
        self.cluster.take_log()
    }

    /// The frames that `rank` has sent since the log was last taken.
    pub fn frames_from(&self, rank: usize) -> Vec<Transit> {
        self.cluster.take_log().into_iter().filter(|frame| frame.from == rank).collect()
    }

    /// The longest trip of 20 messages of 8 bytes, all sent and received while `bulk` is under way.
    pub fn worst_ping(&self, route: &Route, bulk: &Receipt) -> usize {
        // No multiple of a slice's time, so that the pings meet the slices at every phase.
        const GAP: usize = 61_803;
        let ping = |_| {
            self.run_for(GAP);
            route.transfer(8)
        };
        let pings: Vec<_> = (0..20).map(ping).collect();
        assert!(pings[19].posted < bulk.arrival(), "the bulk ended before the last ping");
        pings.iter().map(Receipt::took).max().unwrap()
    }
}

fn now(cluster: &Cluster) -> usize {
    cluster.now().as_nanos() as usize
}

/// One flow from one rank to another. Its messages are tagged 0, 1, 2 and so on.
pub struct Route {
    pub sender: Flow,
    pub receiver: Flow,
    pub from: Peer,
    pub to: Peer,
    cluster: Weak<Cluster>,
    sends: Cell<u64>,
    receives: Cell<u64>,
}

impl Route {
    /// Gives the flow a QoS at its receiver too.
    pub fn received_as(self, qos: Qos) -> Route {
        self.receiver.set_qos(qos).unwrap();
        self
    }

    pub fn send(&self, len: usize) -> Request<Bytes> {
        self.send_by((&self.sender).into(), len)
    }

    /// Sends a message that has a priority of its own.
    pub fn send_at(&self, level: impl Into<Priority>, len: usize) -> Request<Bytes> {
        self.send_by(self.sender.with_priority(level), len)
    }

    fn send_by(&self, sender: Sender<'_>, len: usize) -> Request<Bytes> {
        let tag = self.sends.replace(self.sends.get() + 1);
        sender.isend(self.to, tag, content(self.sender.label(), tag, len)).unwrap()
    }

    /// Posts a receive that accepts any tag, and must get the next message in the order sent.
    pub fn receive(&self, len: usize) -> Receipt {
        self.expect(Any.into(), self.receives.replace(self.receives.get() + 1), len)
    }

    pub fn receive_tag(&self, tag: u64, len: usize) -> Receipt {
        self.expect(tag.into(), tag, len)
    }

    fn expect(&self, filter: TagFilter, tag: u64, len: usize) -> Receipt {
        let (cluster, label) = (self.cluster.clone(), self.receiver.label());
        let receipt =
            Receipt { posted: now(&cluster.upgrade().unwrap()), len, end: Arc::default(), cluster: cluster.clone() };
        let end = receipt.end.clone();
        self.receiver.irecv_vec::<u8>(self.from, filter).unwrap().then(move |completion| {
            let Some(cluster) = cluster.upgrade() else { return };
            end.get_or_init(|| match completion {
                Err(failed) => Err(failed.error.to_string()),
                Ok((status, _)) if status.tag() != tag => Err(format!("message {} came for {tag}", status.tag())),
                Ok((_, bytes)) if bytes != content(label, tag, len) => Err(format!("message {tag} is damaged")),
                Ok(_) => Ok(now(&cluster)),
            });
        });
        receipt
    }

    /// Posts a receive, and sends its message.
    pub fn transfer(&self, len: usize) -> Receipt {
        let receipt = self.receive(len);
        self.send(len);
        receipt
    }

    /// Transfers `count` messages of `len` bytes. The receipt is the last one's, and counts the bytes of all.
    pub fn burst(&self, count: usize, len: usize) -> Receipt {
        let last = (0..count).map(|_| self.transfer(len)).reduce(|_, next| next).unwrap();
        Receipt { len: count * len, ..last }
    }

    /// Transfers `len` bytes right behind a shorter message, and times them from its arrival.
    ///
    /// That leaves out the start, where a request and a first slice each wait behind whatever fills the link.
    pub fn steady_transfer(&self, len: usize) -> Receipt {
        let (first, second) = (self.transfer(len / 4), self.transfer(len));
        Receipt { posted: first.arrival(), ..second }
    }
}

/// A posted receive. Asking for a time runs the cluster until it is idle, if the message has not come yet.
pub struct Receipt {
    posted: usize,
    len: usize,
    end: Arc<OnceLock<Result<usize, String>>>,
    cluster: Weak<Cluster>,
}

impl Receipt {
    pub fn has_arrived(&self) -> bool {
        self.end.get().is_some()
    }

    /// When the message arrived. Panics if it never does, or is not the right one.
    #[track_caller]
    pub fn arrival(&self) -> usize {
        if !self.has_arrived() {
            self.cluster.upgrade().expect("the rig outlives its receipts").run();
        }
        self.end.get().expect("the message never arrived").clone().unwrap()
    }

    #[track_caller]
    pub fn took(&self) -> usize {
        self.arrival() - self.posted
    }

    /// The part of the default link's bandwidth that it got.
    pub fn share(&self) -> f64 {
        self.len as f64 / self.took() as f64
    }
}

/// The names in the order in which their messages arrived, separated by spaces.
pub fn arrival_order<'a>(receipts: impl IntoIterator<Item = (&'a str, Receipt)>) -> String {
    // All must have been sent before the cluster runs, and the iterator may send them.
    let receipts: Vec<_> = receipts.into_iter().collect();
    let mut arrivals: Vec<_> = receipts.into_iter().map(|(name, receipt)| (receipt.arrival(), name)).collect();
    arrivals.sort();
    assert!(arrivals.is_sorted_by(|a, b| a.0 < b.0), "some arrived together: {arrivals:?}");
    arrivals.iter().map(|(_, name)| *name).collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn assert_all_arrive(receipts: impl IntoIterator<Item = Receipt>) {
    for receipt in receipts.into_iter().collect::<Vec<_>>() {
        receipt.arrival();
    }
}

/// Within 4%, which leaves room for headers, a rendezvous and a window against messages of 1 MiB or more.
#[track_caller]
pub fn assert_share(receipt: &Receipt, due: f64) {
    let share = receipt.share();
    assert!((share / due - 1.0).abs() <= 0.04, "it got {share:.4} of the link, where {due:.4} is due");
}

#[track_caller]
pub fn assert_at_most(found: usize, bound: usize) {
    assert!(found <= bound, "{found} is over the bound of {bound}");
}

#[track_caller]
pub fn assert_at_least(found: usize, bound: usize) {
    assert!(found >= bound, "{found} is under the bound of {bound}");
}
