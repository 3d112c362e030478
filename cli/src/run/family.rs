//! The processes of a job: its ranks and all their descendants.
//!
//! The launcher adopts orphans, so a process stays below it whatever group or session it moves to, and the last one to
//! end always raises SIGCHLD.

use std::collections::HashMap;
use std::os::unix::process::ExitStatusExt;
use std::process::{self, ExitStatus};
use std::{fs, io, iter};

use nix::sys::signal::{Signal, kill};
use rustix::io::Errno;
use rustix::process::{Pid, Resource, Rlimit, WaitId, WaitIdOptions, WaitOptions};
use rustix::process::{getpgid, getpgrp, getpid, getrlimit, set_child_subreaper, setrlimit, wait, waitid, waitpid};

/// Tells the job's orphans from others. It is kept in the limit on file locks, which Linux does not enforce, and which
/// unlike the environment is always inherited and stays readable while a process calls `exec` or exits.
#[derive(Clone, Copy)]
pub struct Mark(u64);

impl Mark {
    /// Marks the calling process and its future descendants. Makes only system calls.
    pub fn apply(self) {
        // A hard limit below the mark is no reason to refuse the job.
        let _ = setrlimit(Resource::Locks, Rlimit { current: Some(self.0), ..getrlimit(Resource::Locks) });
    }

    fn of(pid: Pid) -> Option<u64> {
        let limits = fs::read_to_string(format!("/proc/{pid}/limits")).ok()?;
        limits.lines().find_map(|line| line.strip_prefix("Max file locks"))?.split_whitespace().next()?.parse().ok()
    }
}

/// Kills whatever is left of the job when dropped.
pub struct Family {
    /// The ranks that have not been reaped.
    ranks: HashMap<Pid, usize>,
    /// Set if the launcher can have children from outside the job: it inherits some from a shell that `exec`s it, and
    /// as a container's first process it adopts everyone's orphans.
    pub mark: Option<Mark>,
}

impl Family {
    pub fn new() -> io::Result<Self> {
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let alone = matches!(waitid(WaitId::All, peek), Err(Errno::CHILD)) && !getpid().is_init();
        set_child_subreaper(Some(getpid()))?;
        Ok(Self { ranks: HashMap::new(), mark: (!alone).then(|| Mark(process::id().into())) })
    }

    pub fn add(&mut self, rank: usize, pid: Pid) {
        self.ranks.insert(pid, rank);
    }

    pub fn has_ranks(&self) -> bool {
        !self.ranks.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        !self.has_ranks() && self.members().is_empty()
    }

    /// Reaps the children that have ended and returns the ranks among them, `earliest` first: `wait` alone goes by age,
    /// and would blame an older rank that only reacted to the failure of another.
    pub fn reap(&mut self, earliest: Option<Pid>) -> Vec<(usize, ExitStatus)> {
        let earliest = earliest.and_then(|pid| waitpid(Some(pid), WaitOptions::NOHANG).ok()?);
        let others = iter::from_fn(|| wait(WaitOptions::NOHANG).ok()?);
        let ended = earliest.into_iter().chain(others);
        ended.filter_map(|(pid, how)| Some((self.ranks.remove(&pid)?, ExitStatus::from_raw(how.as_raw())))).collect()
    }

    pub fn signal(&self, signal: Signal) {
        send(signal, self.members());
    }

    /// Signals the members that a signal to the launcher's process group has missed.
    pub fn signal_outside_group(&self, signal: Signal) {
        let group = getpgrp();
        send(signal, self.members().into_iter().filter(|&pid| getpgid(Some(pid)) != Ok(group)));
    }

    /// Parents come before their children, so that a shell is signalled before it can react to its command's death.
    pub fn members(&self) -> Vec<Pid> {
        let mut children = children_by_parent().unwrap_or_default();
        let own = children.remove(&getpid()).unwrap_or_default();
        let orphans = own.into_iter().filter(|pid| !self.ranks.contains_key(pid) && self.is_from_job(*pid));
        let mut members: Vec<Pid> = self.ranks.keys().copied().chain(orphans).collect();
        let mut visited = 0;
        while let Some(parent) = members.get(visited) {
            members.extend(children.remove(parent).unwrap_or_default());
            visited += 1;
        }
        members
    }

    fn is_from_job(&self, orphan: Pid) -> bool {
        self.mark.is_none_or(|Mark(mark)| Mark::of(orphan) == Some(mark))
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
        let _ = set_child_subreaper(None);
    }
}

fn send(signal: Signal, targets: impl IntoIterator<Item = Pid>) {
    for pid in targets {
        // A process may have ended since it was listed.
        let _ = kill(nix::unistd::Pid::from_raw(pid.as_raw_pid()), signal);
    }
}

/// `None` if `/proc` is missing or belongs to another PID namespace, whose numbers would name the wrong processes.
fn children_by_parent() -> Option<HashMap<Pid, Vec<Pid>>> {
    if parse_pid(fs::read_link("/proc/self").ok()?.to_str()?)? != getpid() {
        return None;
    }
    let mut children = HashMap::<_, Vec<_>>::new();
    for pid in fs::read_dir("/proc").ok()?.filter_map(|entry| parse_pid(entry.ok()?.file_name().to_str()?)) {
        if let Some(parent) = parent_of(pid) {
            children.entry(parent).or_default().push(pid);
        }
    }
    Some(children)
}

fn parent_of(pid: Pid) -> Option<Pid> {
    // "pid (name) state parent …", where the name may hold any byte.
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    parse_pid(str::from_utf8(after_name).ok()?.split_whitespace().nth(1)?)
}

fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok()?)
}
