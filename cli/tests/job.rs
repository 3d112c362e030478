//! The library as the launcher's client. Each test starts this binary again, with itself selected, as its ranks.

use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs, process, thread};

use ntest::timeout;
use rustix::process::{Signal, set_parent_process_death_signal};
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu};
use stratos::{Any, Builder, Error, ProgressThread, Qos, Result, Session, wait_all};

const RANKS: usize = 4;

/// Is set in the ranks.
const IN_RANK: &str = "JOB_TEST_RANK";

/// Starts the lines on which ranks report, among those of the test harness.
const REPORT: &str = "report: ";

/// Starts the ranks of one test.
struct Job {
    command: Command,
}

struct Outcome {
    status: Option<i32>,
    /// What each rank's body returned, sorted.
    reports: Vec<String>,
    stderr: String,
}

impl Job {
    /// One process, with no launcher.
    fn alone(test: &str) -> Job {
        Job::new(Command::new(env::current_exe().unwrap()), test)
    }

    fn launched(test: &str, options: &[&str]) -> Job {
        let mut command = Command::new(env!("CARGO_BIN_EXE_stratos"));
        command.args(["run", "-n", &RANKS.to_string()]).args(options).arg(env::current_exe().unwrap());
        Job::new(command, test)
    }

    fn new(mut command: Command, test: &str) -> Job {
        // The tests themselves may be running under a launcher.
        command.args([test, "--exact", "--nocapture", "--quiet"]).env_clear().env(IN_RANK, "1");
        // SAFETY: the closure makes one system call. With it, a test that times out leaves no job behind.
        unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
        Job { command }
    }

    fn with(mut self, variable: &str, value: &str) -> Job {
        self.command.env(variable, value);
        self
    }

    /// In a rank, this runs `body`, reports its result and exits: with 1 if that is an error.
    fn run(mut self, body: impl FnOnce() -> Result<String>) -> Outcome {
        if env::var_os(IN_RANK).is_some() {
            let result = body();
            let status = i32::from(result.is_err());
            println!("{REPORT}{}", result.unwrap_or_else(|error| error.to_string()));
            process::exit(status);
        }
        let output = self.command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let mut reports: Vec<_> = stdout.lines().filter_map(|line| line.strip_prefix(REPORT)).map(Into::into).collect();
        reports.sort_unstable();
        Outcome { status: output.status.code(), reports, stderr }
    }
}

impl Outcome {
    #[track_caller]
    fn assert_is(&self, status: i32, reports: &[&str]) {
        let found: Vec<_> = self.reports.iter().map(String::as_str).collect();
        assert_eq!((self.status, &found[..]), (Some(status), reports), "{}", self.stderr);
    }

    #[track_caller]
    fn assert_errors(&self, count: usize, words: &[&str]) {
        let Outcome { status, reports, stderr } = self;
        assert_eq!((*status, reports.len()), (Some(1), count), "{reports:?} {stderr}");
        assert!(reports.iter().all(|report| words.iter().all(|word| report.contains(word))), "{reports:?}");
    }
}

/// As `Session::from_env`, but it listens on loopback only.
fn join() -> Result<Session> {
    Session::builder().listen((Ipv4Addr::LOCALHOST, 0).into()).build_from_env()
}

fn place_of(session: &Session) -> String {
    format!("{} of {}", session.rank(), session.size())
}

/// Every rank sends a short and a long message to every rank, itself included. Each link opens at its first send.
fn all_to_all(session: &Session, tag: u64) -> Result<()> {
    let (flow, me) = (session.flow(0, Qos::fifo())?, session.rank());
    for len in [1, 50_000] {
        let message = |from: usize, to: usize| vec![[from, to]; len];
        let send = |to| Ok(flow.isend(session.peer(to)?, tag, message(me, to))?);
        let sends = (0..session.size()).map(send).collect::<Result<Vec<_>>>()?;
        for from in 0..session.size() {
            let (status, received) = flow.recv_vec::<[usize; 2]>(session.peer(from)?, Any)?;
            assert_eq!((status.peer().rank(), status.tag()), (Some(from), tag));
            assert!(received == message(from, me), "from rank {from}");
        }
        wait_all(sends).into_iter().try_for_each(|send| send.map(drop))?;
    }
    Ok(())
}

/// Exchanges with all, and gives the driver that reaches the next rank.
fn driver_of_an_exchange() -> Result<String> {
    let session = join()?;
    let (flow, next) = (session.flow(1, Qos::fifo())?, session.peer((session.rank() + 1) % RANKS)?);
    flow.send(next, 0, &0_u8)?;
    // No rank can leave before all have come to the exchange.
    let driver = session.driver(next).unwrap();
    all_to_all(&session, 0)?;
    session.close().map(|()| driver.into())
}

#[test]
#[timeout(120_000)]
fn each_process_learns_its_rank() {
    let job = Job::launched("each_process_learns_its_rank", &[]).with("STRATOS_DRIVERS", "shm");
    let outcome = job.run(|| {
        let session = Session::from_env()?;
        assert_eq!(env::var("PMI_RANK").unwrap(), session.rank().to_string());
        assert!((0..RANKS).all(|rank| session.peer(rank).unwrap().rank() == Some(rank)));
        assert!(matches!(session.peer(RANKS), Err(Error::Invalid { .. })));
        assert_eq!(session.peers(), [], "a link opened before it was used");
        Ok(place_of(&session))
    });
    outcome.assert_is(0, &["0 of 4", "1 of 4", "2 of 4", "3 of 4"]);
}

#[test]
#[timeout(120_000)]
fn ranks_on_one_host_exchange_over_shm() {
    Job::launched("ranks_on_one_host_exchange_over_shm", &[]).run(driver_of_an_exchange).assert_is(0, &["shm"; RANKS]);
}

#[test]
#[timeout(120_000)]
fn the_environment_can_choose_tcp() {
    let job = Job::launched("the_environment_can_choose_tcp", &[]).with("STRATOS_DRIVERS", "tcp");
    job.run(driver_of_an_exchange).assert_is(0, &["tcp"; RANKS]);
}

#[test]
#[timeout(120_000)]
fn the_error_for_an_unknown_driver_lists_the_known_ones() {
    let job = Job::launched("the_error_for_an_unknown_driver_lists_the_known_ones", &["--keep-going"]);
    let outcome = job.with("STRATOS_DRIVERS", "tcp,pigeon").run(driver_of_an_exchange);
    outcome.assert_errors(RANKS, &["\"pigeon\"", "STRATOS_DRIVERS", "shm, ofi, tcp"]);
}

#[test]
#[timeout(120_000)]
fn the_environment_can_choose_the_interface() {
    let job = |list| {
        let job = Job::launched("the_environment_can_choose_the_interface", &["--keep-going"]);
        job.with("STRATOS_DRIVERS", "tcp").with("STRATOS_INTERFACES", list).run(|| {
            let session = Session::from_env()?;
            all_to_all(&session, 0)?;
            // An address ends with its host, its port and its IP addresses.
            Ok(session.address().to_string().splitn(3, ',').last().unwrap().into())
        })
    };
    job("pigeon0, lo").assert_is(0, &["127.0.0.1"; RANKS]);
    job("pigeon0").assert_errors(RANKS, &["\"pigeon0\"", "STRATOS_INTERFACES", "\"lo\""]);
}

#[test]
#[timeout(120_000)]
fn a_job_can_have_several_sessions_at_once_and_in_turn() {
    let outcome = Job::launched("a_job_can_have_several_sessions_at_once_and_in_turn", &[]).run(|| {
        let (first, second) = (join()?, join()?);
        assert_ne!(first.key().to_bytes(), second.key().to_bytes());
        thread::scope(|scope| {
            let other = scope.spawn(|| all_to_all(&second, 2).and_then(|()| second.close()));
            all_to_all(&first, 1).and_then(|()| first.close()).and(other.join().unwrap())
        })?;
        let third = join()?;
        all_to_all(&third, 3)?;
        Ok([first, second, third].map(|session| session.rank().to_string()).concat())
    });
    outcome.assert_is(0, &["000", "111", "222", "333"]);
}

#[test]
#[timeout(120_000)]
fn the_job_s_key_is_on_no_command_line_and_in_no_environment() {
    let outcome = Job::launched("the_job_s_key_is_on_no_command_line_and_in_no_environment", &[]).run(|| {
        let session = join()?;
        let key: String = session.key().to_bytes().iter().map(|byte| format!("{byte:02x}")).collect();
        // This rank's, and the launcher's.
        for pid in [process::id(), std::os::unix::process::parent_id()] {
            let [command, variables] = ["cmdline", "environ"].map(|file| fs::read(format!("/proc/{pid}/{file}")));
            let text = String::from_utf8_lossy(&[command.unwrap(), variables.unwrap()].concat()).to_lowercase();
            assert!(text.contains("--exact") && !text.contains(&key[..12]), "{text}");
        }
        all_to_all(&session, 0).map(|()| "hidden".into())
    });
    outcome.assert_is(0, &["hidden"; RANKS]);
}

#[test]
#[timeout(120_000)]
fn sends_that_wait_for_their_link_can_be_cancelled_and_outlast_a_close() {
    for driver in ["shm", "tcp"] {
        let job = Job::launched("sends_that_wait_for_their_link_can_be_cancelled_and_outlast_a_close", &[]);
        // A background thread might open the link, and send, before the cancel.
        let outcome = job.with("STRATOS_DRIVERS", driver).with("STRATOS_PROGRESS", "off").run(|| {
            let session = join()?;
            let (flow, first) = (session.flow(0, Qos::fifo())?, session.peer(0)?);
            if session.rank() == 0 {
                let received = (1..RANKS).map(|_| flow.recv_vec(Any, Any).map(|(_, bytes)| bytes));
                return Ok(String::from_utf8(received.collect::<Result<Vec<_>>>()?.concat()).unwrap());
            }
            let mut cancelled = flow.isend(first, 0, "lost ")?;
            cancelled.cancel();
            drop(flow.isend(first, 0, "kept ")?);
            session.close()?;
            Ok(format!("{:?}", cancelled.wait().unwrap_err().error))
        });
        outcome.assert_is(0, &["Cancelled", "Cancelled", "Cancelled", "kept kept kept "]);
    }
}

#[test]
#[timeout(120_000)]
fn a_rank_that_exits_before_it_joins_does_not_hang_the_others() {
    let job = Job::launched("a_rank_that_exits_before_it_joins_does_not_hang_the_others", &["--keep-going"]);
    let outcome = job.run(|| {
        if env::var("PMI_RANK").unwrap() == "2" {
            process::exit(0);
        }
        join().map(|session| place_of(&session))
    });
    outcome.assert_errors(RANKS - 1, &["launcher", "rank_2_left"]);
}

/// Rank 2 hears from all the others, and exits without closing. They wait for its answer.
fn wait_for_a_rank_that_exits(status: i32) -> Result<String> {
    let session = join()?;
    let flow = session.flow(0, Qos::fifo())?;
    if session.rank() == 2 {
        (1..RANKS).try_for_each(|_| flow.recv(Any, 0, &mut 0_u8).map(drop))?;
        process::exit(status);
    }
    flow.send(session.peer(2)?, 0, &0_u8)?;
    // If rank 2 fails, only the launcher can end this wait.
    let from = if status == 0 { Some(session.peer(2)?) } else { None };
    flow.recv(from, 0, &mut 0_u8).map(|status| format!("{status:?}"))
}

#[test]
#[timeout(120_000)]
fn a_rank_that_exits_without_closing_fails_the_receives_that_name_it() {
    let job = Job::launched("a_rank_that_exits_without_closing_fails_the_receives_that_name_it", &["--keep-going"]);
    job.run(|| wait_for_a_rank_that_exits(0)).assert_errors(RANKS - 1, &["rank 2 has failed"]);
}

#[test]
#[timeout(120_000)]
fn a_rank_that_fails_ends_the_job_with_its_status() {
    let job = Job::launched("a_rank_that_fails_ends_the_job_with_its_status", &[]);
    job.run(|| wait_for_a_rank_that_exits(7)).assert_is(7, &[]);
}

/// The line stays in C's buffer.
fn report_through_c() {
    // SAFETY: it is a string with its NUL.
    unsafe { libc::puts(c"report: from C".as_ptr()) };
}

#[test]
#[timeout(120_000)]
fn an_abort_flushes_output_and_ends_a_job_that_would_keep_going() {
    for (code, status) in [("7", 7), ("0", 0), ("256", 1), ("-1", 255)] {
        let job = Job::launched("an_abort_flushes_output_and_ends_a_job_that_would_keep_going", &["--keep-going"]);
        let outcome = job.with("CODE", code).run(|| {
            let session = join()?;
            if session.rank() == 2 {
                report_through_c();
                session.abort(env::var("CODE").unwrap().parse().unwrap());
            }
            session.flow(0, Qos::fifo())?.recv(Any, 0, &mut 0_u8).map(|status| format!("{status:?}"))
        });
        outcome.assert_is(status, &["from C"]);
    }
}

fn place_after_an_exchange() -> Result<String> {
    let session = join()?;
    all_to_all(&session, 0).map(|()| place_of(&session))
}

#[test]
#[timeout(120_000)]
fn a_process_with_no_launcher_is_rank_0_of_1() {
    let job = || Job::alone("a_process_with_no_launcher_is_rank_0_of_1");
    let under_open_mpi = job().with("OMPI_COMM_WORLD_SIZE", "1").with("PMIX_RANK", "0");
    for job in [job(), job().with("SLURM_STEP_NUM_TASKS", "1"), under_open_mpi] {
        job.run(place_after_an_exchange).assert_is(0, &["0 of 1"]);
    }
}

#[test]
#[timeout(120_000)]
fn a_launcher_without_pmi_is_an_error_that_names_the_remedy() {
    let remedies = [
        ("OMPI_COMM_WORLD_SIZE", "stratos run"),
        ("SLURM_STEP_NUM_TASKS", "--mpi=pmi2"),
        ("PMIX_RANK", "--mpi=pmi2"),
        ("FLUX_JOB_SIZE", "-o pmi=simple"),
        ("PMI_PORT", "PMI_ID"),
        ("PMI_SIZE", "PMI_FD"),
    ];
    for (variable, remedy) in remedies {
        let job = Job::alone("a_launcher_without_pmi_is_an_error_that_names_the_remedy").with(variable, "4");
        job.run(place_after_an_exchange).assert_errors(1, &["launcher", remedy]);
    }
}

#[test]
#[timeout(120_000)]
fn a_launcher_s_variables_without_its_descriptor_are_an_error() {
    let job = Job::alone("a_launcher_s_variables_without_its_descriptor_are_an_error");
    let job = job.with("PMI_FD", "999").with("PMI_RANK", "1").with("PMI_SIZE", "4");
    job.run(place_after_an_exchange).assert_errors(1, &["PMI_FD is 999", "unset it"]);
}

/// Each even rank sends to the next, which is its first contact. One end of each pair is away, and makes no call until
/// the other has made a file to say that it has finished.
fn first_contact_with_an_end_away() -> Result<String> {
    const LEN: usize = 64 << 20;
    let session = join()?;
    let (flow, rank) = (session.flow(0, Qos::fifo())?, session.rank());
    let finished = Path::new(&env::var_os("SIGNS").unwrap()).join((rank / 2).to_string());
    let request = match rank % 2 {
        0 => flow.isend(session.peer(rank + 1)?, 0, vec![7_u8; LEN])?,
        _ => flow.irecv(Any, 0, vec![0_u8; LEN])?,
    };
    while matches!(rank, 0 | 3) && !finished.exists() {
        thread::sleep(Duration::from_millis(1));
    }
    let (_, buffer) = request.wait()?;
    fs::write(finished, "").unwrap();
    Ok((buffer == vec![7; LEN]).to_string())
}

#[test]
#[timeout(120_000)]
fn a_link_opens_and_carries_a_large_message_while_an_end_is_away() {
    for driver in ["shm", "tcp"] {
        let signs = format!("{}/signs-{}-{driver}", env!("CARGO_TARGET_TMPDIR"), process::id());
        let job = Job::launched("a_link_opens_and_carries_a_large_message_while_an_end_is_away", &[]);
        if env::var_os(IN_RANK).is_none() {
            fs::create_dir_all(&signs).unwrap();
        }
        let outcome = job.with("STRATOS_DRIVERS", driver).with("SIGNS", &signs).run(first_contact_with_an_end_away);
        fs::remove_dir_all(signs).unwrap();
        outcome.assert_is(0, &["true"; RANKS]);
    }
}

/// Builds a session, and says on which CPUs its background thread may run.
fn cpus_of_the_thread(builder: Builder) -> Result<String> {
    let threads = || fs::read_dir("/proc/self/task").unwrap().count();
    let (before, session) = (threads(), builder.drivers("shm").build()?);
    if threads() == before {
        return Ok("no thread".into());
    }
    let (flow, (report, reports)) = (session.flow(0, Qos::fifo())?, mpsc::channel());
    flow.isend(session.peer(0)?, 0, "")?.then(move |_| report.send(sched_getaffinity(None).unwrap()).unwrap());
    let set = reports.recv().unwrap();
    Ok(format!("on {:?}", Vec::from_iter((0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)))))
}

#[test]
#[timeout(120_000)]
fn the_environment_sets_the_background_thread_in_any_letter_case() {
    let cpu = sched_getcpu();
    let (number, pinned) = (cpu.to_string(), format!("on [{cpu}]"));
    let on = ["auto", "AUTO", " Auto\n", ""].map(|value| (value, "on ["));
    let off = ["off", "OFF", " oFf "].map(|value| (value, "no thread"));
    for (value, expected) in on.into_iter().chain(off).chain([(&*number, &*pinned)]) {
        let job = Job::alone("the_environment_sets_the_background_thread_in_any_letter_case");
        let Outcome { reports, stderr, .. } =
            job.with("STRATOS_PROGRESS", value).run(|| cpus_of_the_thread(Session::builder()));
        assert!(reports.concat().starts_with(expected), "{value:?} gave {reports:?} {stderr}");
    }
}

#[test]
#[timeout(120_000)]
fn a_wrong_setting_of_the_background_thread_is_an_error_that_names_the_variable() {
    let unknown = ["on", "-1", "1.5", "0,1", "99999999999999999999999"].map(|value| (value, &["auto", "off"][..]));
    for (value, hints) in unknown.into_iter().chain([("100000", &["CPU"][..])]) {
        let job = Job::alone("a_wrong_setting_of_the_background_thread_is_an_error_that_names_the_variable");
        let outcome = job.with("STRATOS_PROGRESS", value).run(|| cpus_of_the_thread(Session::builder()));
        outcome.assert_errors(1, &[&["STRATOS_PROGRESS", value], hints].concat());
    }
}

#[test]
#[timeout(120_000)]
fn the_builder_overrides_the_environment_s_background_thread() {
    for value in ["auto", "off", "nonsense"] {
        let job = Job::alone("the_builder_overrides_the_environment_s_background_thread");
        let outcome = job.with("STRATOS_PROGRESS", value).run(|| {
            let with = |thread| cpus_of_the_thread(Session::builder().progress(thread));
            Ok(format!("{}, then {}", with(ProgressThread::Off)?, &with(ProgressThread::Auto)?[..2]))
        });
        outcome.assert_is(0, &["no thread, then on"]);
    }
}
