//! What a member tells the supervisor, as lines on its stdout.

use stratos::Address;

use crate::census::Census;

/// Tells a report from what the test harness prints.
const MARK: &str = "report: ";

/// What the members count, to show how much the run has covered.
#[derive(Clone, Copy)]
pub enum Count {
    Messages,
    Bytes,
    Shm,
    Tcp,
    SendsCancelled,
    ReceivesCancelled,
    QosChanges,
}

impl Count {
    /// Their names, in order.
    pub const ALL: [&str; 7] = [
        "messages checked",
        "bytes checked",
        "messages by shm",
        "messages by tcp",
        "sends cancelled",
        "receives cancelled",
        "changes of QoS",
    ];
}

#[derive(Debug)]
pub enum Report {
    Listening(Address),
    /// It has had a greeting from the member with this id.
    Met(usize),
    Left(usize),
    Failed(usize, String),
    /// Its round has begun.
    Running,
    /// Those since its last such report.
    Counts([u64; Count::ALL.len()]),
    Census(Census),
    /// Its stdout has ended. The supervisor makes this one itself.
    Exited,
}

impl Report {
    pub fn send(self) {
        let words = |numbers: &[u64]| numbers.iter().map(u64::to_string).collect::<Vec<_>>().join(" ");
        let line = match self {
            Report::Listening(address) => format!("listening {address}"),
            Report::Met(id) => format!("met {id}"),
            Report::Left(id) => format!("left {id}"),
            Report::Failed(id, cause) => format!("failed {id} {cause}"),
            Report::Running => "running".into(),
            Report::Counts(counts) => format!("counts {}", words(&counts)),
            Report::Census(census) => format!("census {}", words(&census.0)),
            Report::Exited => unreachable!(),
        };
        println!("{MARK}{line}");
    }

    /// Gives `None` for a line that is no report.
    pub fn parse(line: &str) -> Option<Report> {
        let line = line.split_once(MARK)?.1;
        let (kind, rest) = line.split_once(' ').unwrap_or((line, ""));
        let numbers = || rest.split(' ').map(|word| word.parse().unwrap()).collect::<Vec<u64>>();
        Some(match kind {
            "listening" => Report::Listening(rest.parse().unwrap()),
            "met" => Report::Met(rest.parse().unwrap()),
            "left" => Report::Left(rest.parse().unwrap()),
            "failed" => rest.split_once(' ').map(|(id, why)| Report::Failed(id.parse().unwrap(), why.into())).unwrap(),
            "running" => Report::Running,
            "counts" => Report::Counts(numbers().try_into().unwrap()),
            "census" => Report::Census(Census(numbers().try_into().unwrap())),
            _ => panic!("an unknown report: {line}"),
        })
    }
}
