//! A simulated job, and collectives under way on it.

use std::time::Duration;

use stratos::sim::{Cluster, Model};
use stratos::{Builder, Flow, Group, Qos, Result, Session, raw};

use crate::case::{Case, Part};

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

/// Each kind of link.
pub fn models() -> [Model; 6] {
    let plain = Model::default;
    let gathering = plain().gather(Duration::from_micros(10));
    [plain(), plain().cpu_bound().queue(KIB), plain().rdma(), plain().cpu_bound().rdma(), plain().measured(), gathering]
}

pub struct Rig {
    pub cluster: Cluster,
    /// By rank, on flow 0.
    pub world: Vec<Group>,
}

impl Rig {
    pub fn new(size: usize) -> Rig {
        Rig::with(size, Model::default(), Session::builder)
    }

    pub fn with(size: usize, model: Model, settings: impl Fn() -> Builder) -> Rig {
        let cluster = Cluster::with_settings(size as u32, model, |_| settings()).unwrap();
        let mut rig = Rig { cluster, world: Vec::new() };
        rig.world = rig.all(0, Qos::fifo());
        rig
    }

    /// Opens every link, so that no time goes on handshakes later.
    pub fn linked(self) -> Rig {
        for (from, to) in (0..self.world.len()).flat_map(|from| (0..from).map(move |to| (from, to))) {
            self.session(from).peer(to).unwrap();
            self.session(from).connect(self.session(to).address()).unwrap();
        }
        self.cluster.run();
        self.cluster.take_log();
        self
    }

    /// The virtual time that `work` takes.
    pub fn time(&self, work: impl FnOnce()) -> Duration {
        let start = self.cluster.now();
        work();
        self.cluster.now() - start
    }

    pub fn session(&self, rank: usize) -> &Session {
        self.cluster.session(rank)
    }

    pub fn flow(&self, rank: usize) -> &Flow {
        self.world[rank].flow()
    }

    /// Each rank's group of the whole job, on a new flow.
    pub fn all(&self, label: u32, qos: Qos) -> Vec<Group> {
        let group = |rank| Group::all(&self.session(rank).flow(label, qos.clone()).unwrap()).unwrap();
        (0..self.session(0).size()).map(group).collect()
    }

    /// Each member's group of these ranks, on flow 0.
    pub fn of_ranks(&self, ranks: &[usize]) -> Vec<Group> {
        ranks.iter().map(|&rank| Group::of_ranks(self.flow(rank), ranks.iter().copied()).unwrap()).collect()
    }

    /// A collective that no member has started.
    pub fn prepare<'r>(&'r self, groups: &'r [Group], case: Case) -> Flight<'r> {
        Flight { rig: self, groups, case, parts: case.parts(), requests: vec![None; case.size] }
    }

    pub fn start<'r>(&'r self, groups: &'r [Group], case: Case) -> Flight<'r> {
        let mut flight = self.prepare(groups, case);
        (0..case.size).for_each(|member| flight.start(member));
        flight
    }

    /// Runs a collective on the whole job, and checks it. The root makes the blocking call if the seed is odd.
    pub fn check(&self, case: Case) {
        let (mut flight, blocking) = (self.prepare(&self.world, case), (case.seed % 2 == 1).then_some(case.root));
        (0..case.size).filter(|&member| Some(member) != blocking).for_each(|member| flight.start(member));
        blocking.inspect(|&member| flight.run(member).unwrap());
        flight.check();
    }

    /// Lets all traffic end, and checks that no message is left over.
    #[track_caller]
    pub fn check_clean(&self, ranks: impl IntoIterator<Item = usize>) {
        self.cluster.run();
        for rank in ranks {
            assert_eq!(self.cluster.unexpected_envelopes(rank), 0, "messages are left at rank {rank}");
        }
    }
}

pub struct Flight<'r> {
    rig: &'r Rig,
    groups: &'r [Group],
    pub case: Case,
    pub parts: Vec<Part>,
    pub requests: Vec<Option<raw::Request>>,
}

impl<'r> Flight<'r> {
    fn session(&self, member: usize) -> &'r Session {
        self.rig.session(self.groups[member].peer(member).unwrap().rank().unwrap())
    }

    pub fn plan(&mut self, member: usize) -> raw::Collective<'r> {
        self.case.plan(&self.groups[member], &mut self.parts[member])
    }

    /// Puts the data of another round in the same buffers.
    pub fn refill(&mut self, round: u64) {
        self.case.round = round;
        for (part, fresh) in self.parts.iter_mut().zip(self.case.parts()) {
            part.input.imitate(fresh.input);
            part.output.imitate(fresh.output);
        }
    }

    pub fn start(&mut self, member: usize) {
        // SAFETY: the buffers are left alone until the request is over, and are leaked if it never is.
        self.requests[member] = Some(unsafe { self.plan(member).start() }.unwrap());
    }

    pub fn run(&mut self, member: usize) -> Result<()> {
        // SAFETY: the buffers are borrowed for the call.
        unsafe { self.plan(member).run() }
    }

    pub fn is_over(&self, member: usize) -> bool {
        self.requests[member].is_none_or(|request| request.is_over(self.session(member)))
    }

    pub fn cancel(&self, member: usize) {
        self.requests[member].unwrap().cancel(self.session(member));
    }

    pub fn wait(&mut self, member: usize) -> Result<()> {
        self.requests[member].take().map_or(Ok(()), |request| request.wait(self.session(member)).map(drop))
    }

    /// Waits for a member, and checks what its outcome promises. Then its buffers are put to another use.
    #[track_caller]
    pub fn settle(&mut self, member: usize) -> Result<()> {
        let (result, part) = (self.wait(member), &mut self.parts[member]);
        match result {
            Ok(()) => self.case.check(part),
            Err(_) => assert!(part.input.fault().is_none() && part.output.guards_hold(), "{member} of {:?}", self.case),
        }
        part.input.reuse();
        part.output.reuse();
        result
    }

    /// Checks that no buffer has been written since it was settled.
    #[track_caller]
    pub fn check_untouched(&self) {
        self.parts.iter().for_each(|part| self.case.check(part));
    }

    /// Checks that all succeed.
    #[track_caller]
    pub fn check(mut self) {
        for member in 0..self.case.size {
            assert_eq!(self.settle(member), Ok(()), "member {member} of {:?}", self.case);
        }
        self.check_untouched();
    }
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("under way: {:?}", self.case);
        }
        if self.requests.iter().any(Option::is_some) {
            std::mem::forget(std::mem::take(&mut self.parts));
        }
    }
}
