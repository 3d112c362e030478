//! `stratos run`, driven from outside with shell scripts as ranks.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread;
use std::time::Duration;

use nix::sys::signal::{SIGHUP, SigHandler, signal};
use ntest::timeout;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, Signal, ioctl_tiocsctty, kill_process, pidfd_open, setsid};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};

const STRATOS: &str = env!("CARGO_BIN_EXE_stratos");

/// `ask` sends a PMI request and prints the reply. `on N` is true in rank N. `idle` outlasts any test's time limit.
const PRELUDE: &str = r#"
    ask() { echo "$*" >&$PMI_FD; read -r reply <&$PMI_FD; echo "$reply"; }
    barrier() { ask cmd=barrier_in >/dev/null; }
    on() { [ $PMI_RANK = $1 ]; }
    idle() { exec sleep 100; }
"#;

fn stratos(args: &[&str]) -> Command {
    let mut command = Command::new(STRATOS);
    command.args(args);
    piped(command)
}

fn piped(mut command: Command) -> Command {
    // The tests themselves may be running under nohup.
    // SAFETY: the closure makes one system call, which installs no handler.
    unsafe { command.pre_exec(|| Ok(signal(SIGHUP, SigHandler::SigDfl).map(drop)?)) };
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn job(options: &str, script: &str) -> Command {
    let mut command = stratos(&["run"]);
    command.args(options.split(' ')).args(["sh", "-c", &format!("{PRELUDE}{script}")]);
    command
}

/// Runs `job` in the place of a shell that has first run `setup`.
fn after(setup: &str, job: &Command) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{setup}\nexec \"$@\""), "sh", STRATOS]).args(job.get_args());
    piped(command)
}

struct Outcome {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Outcome {
    #[track_caller]
    fn ended(self, status: i32, stderr: &str) -> Self {
        assert_eq!((self.status, self.stderr.as_str()), (Some(status), stderr));
        self
    }

    fn sorted(&self) -> Vec<&str> {
        let mut lines: Vec<_> = self.stdout.lines().collect();
        lines.sort_unstable();
        lines
    }
}

fn run(mut command: Command) -> Outcome {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

struct Running {
    launcher: Child,
    stdout: BufReader<ChildStdout>,
}

impl Running {
    fn start(mut command: Command) -> Self {
        let mut launcher = command.spawn().unwrap();
        Self { stdout: BufReader::new(launcher.stdout.take().unwrap()), launcher }
    }

    fn lines(&mut self, count: usize) -> Vec<String> {
        let lines: Vec<_> = self.stdout.by_ref().lines().take(count).map(Result::unwrap).collect();
        assert_eq!(lines.len(), count, "the output ended after {lines:?}");
        lines
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.launcher), signal).unwrap();
    }

    fn finish(mut self) -> Outcome {
        drop(self.launcher.stdin.take());
        let mut stdout = String::new();
        self.stdout.read_to_string(&mut stdout).unwrap();
        let output = self.launcher.wait_with_output().unwrap();
        Outcome { status: output.status.code(), stdout, stderr: String::from_utf8(output.stderr).unwrap() }
    }
}

fn exists(pid: &str) -> bool {
    fs::exists(format!("/proc/{pid}")).unwrap()
}

fn status_field(path: &str, name: &str) -> u64 {
    let status = fs::read_to_string(format!("{path}/status")).unwrap();
    let field = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    field.split_whitespace().next().unwrap().parse().unwrap()
}

mod command_line {
    use super::*;

    #[test]
    #[timeout(30_000)]
    fn help_has_an_example_and_version_a_number() {
        assert!(run(stratos(&["--help"])).ended(0, "").stdout.contains("stratos run -n 4"));
        assert!(run(stratos(&["run", "--help"])).ended(0, "").stdout.contains("stratos run -n 4"));
        assert_eq!(run(stratos(&["--version"])).stdout, format!("stratos {}\n", env!("CARGO_PKG_VERSION")));
    }

    #[test]
    #[timeout(30_000)]
    fn arguments_pass_untouched() {
        for first in ["--keep-going", "--", "-n", "-h"] {
            let mut command = stratos(&["run", "-n", "1", "echo", first, "--help", "", "a  b"]);
            let output = command.arg(OsStr::from_bytes(b"\xff")).output().unwrap();
            let direct = Command::new("echo").args(command.get_args().skip(4)).output().unwrap();
            assert_eq!(output.stdout, direct.stdout);
        }
    }

    #[test]
    #[timeout(30_000)]
    fn absurd_sizes_are_refused() {
        for size in ["0", "-1", "4097", "99999999999999999999999", "many"] {
            let outcome = run(stratos(&["run", "-n", size, "true"]));
            assert_eq!(outcome.status, Some(2));
            assert!(outcome.stderr.contains("a job has 1 to 4096 ranks"), "{}", outcome.stderr);
        }
    }

    #[test]
    #[timeout(30_000)]
    fn a_program_that_cannot_run_is_reported_once() {
        run(stratos(&["run", "-n", "3", "./absent"])).ended(127, "stratos: cannot run './absent': not found\n");
        run(stratos(&["run", "-n", "3", "--keep-going", "./Cargo.toml"]))
            .ended(126, "stratos: cannot run './Cargo.toml': Permission denied (os error 13)\n");
    }

    #[test]
    #[timeout(30_000)]
    fn a_hard_descriptor_limit_is_named() {
        let outcome = run(after("ulimit -n 40", &job("-n 50", "echo started")));
        assert_eq!((outcome.status, outcome.stdout.as_str()), (Some(1), ""));
        assert!(outcome.stderr.contains("(ulimit -Hn) is 40"), "{}", outcome.stderr);
    }

    #[test]
    #[timeout(30_000)]
    fn a_soft_descriptor_limit_binds_only_the_ranks() {
        let outcome = run(after("ulimit -Sn 40", &job("-n 100", "barrier; ulimit -Sn"))).ended(0, "");
        assert_eq!(outcome.sorted(), ["40"; 100]);
    }
}

mod pmi {
    use super::*;

    #[test]
    #[timeout(30_000)]
    fn every_request_is_answered() {
        let script = "on 1 && exit
            ask cmd=init pmi_version=2 pmi_subversion=0
            ask pmi_subversion=1 extra=1 cmd=init pmi_version=1
            ask cmd=get_maxes; ask cmd=get_appnum; ask cmd=get_universe_size
            kvs=$(ask cmd=get_my_kvsname); kvs=${kvs##* }
            ask cmd=get $kvs key=PMI_process_mapping
            ask cmd=get $kvs key=k
            ask cmd=put $kvs key=k value=a b=c
            ask cmd=put $kvs key=k value=again
            ask cmd=put $kvs key=long value=$(printf %01024d 0)
            ask cmd=put $kvs key=$(printf %064d 0) value=v
            ask cmd=get kvsname=other key=k
            ask cmd=get $kvs key=k
            ask cmd=finalize";
        let expected = [
            "cmd=response_to_init rc=-1 pmi_version=1 pmi_subversion=1",
            "cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1",
            "cmd=maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024",
            "cmd=appnum rc=0 appnum=0",
            "cmd=universe_size rc=0 size=2",
            "cmd=get_result rc=0 value=(vector,(0,1,2))",
            "cmd=get_result rc=-1 msg=key_not_found",
            "cmd=put_result rc=0",
            "cmd=put_result rc=-1 msg=duplicate_key",
            "cmd=put_result rc=-1 msg=value_too_long",
            "cmd=put_result rc=-1 msg=invalid_key_length",
            "cmd=get_result rc=-1 msg=unknown_kvsname",
            "cmd=get_result rc=0 value=a b=c",
            "cmd=finalize_ack rc=0",
        ];
        assert_eq!(run(job("-n 2", script)).ended(0, "").stdout.lines().collect::<Vec<_>>(), expected);
    }

    #[test]
    #[timeout(30_000)]
    fn values_cross_each_barrier() {
        let script = "for round in a b; do
                ask cmd=put kvsname=$PMI_JOBID key=$round$PMI_RANK value=$round$PMI_RANK >/dev/null
                barrier
                got=$(ask cmd=get kvsname=$PMI_JOBID key=$round$(((PMI_RANK + 1) % PMI_SIZE)))
                echo $PMI_RANK:${got##*=}
            done";
        assert_eq!(run(job("-n 3", script)).ended(0, "").sorted(), ["0:a1", "0:b1", "1:a2", "1:b2", "2:a0", "2:b0"]);
    }

    #[test]
    #[timeout(30_000)]
    fn barriers_fail_once_a_rank_has_left() {
        for (options, leave, status) in [
            ("-n 3", "exit 0", 0),
            ("-n 3 --keep-going", "exit 0", 0),
            ("-n 3 --keep-going", "exit 5", 5),
            ("-n 3 --keep-going", "sleep 100 & exit 0", 0),
            ("-n 3", "ask cmd=finalize >/dev/null; cat; exit", 0),
            ("-n 3", "eval \"exec $PMI_FD>&-\"; cat; exit", 0),
        ] {
            let script = format!("if on 0; then {leave}; fi; ask cmd=barrier_in; ask cmd=barrier_in");
            let mut running = Running::start(job(options, &script));
            assert_eq!(running.lines(4), ["cmd=barrier_out rc=-1 msg=rank_0_left_before_the_barrier"; 4], "{leave}");
            assert_eq!(running.finish().status, Some(status), "{leave}");
        }
    }

    #[test]
    #[timeout(30_000)]
    fn a_rank_counts_for_the_barrier_that_it_entered_before_leaving() {
        let script = "if on 1; then echo cmd=barrier_in >&$PMI_FD; exit; fi; ask cmd=barrier_in; ask cmd=barrier_in";
        let expected = "cmd=barrier_out rc=0\ncmd=barrier_out rc=-1 msg=rank_1_left_before_the_barrier\n";
        assert_eq!(run(job("-n 2", script)).ended(0, "").stdout, expected);
    }

    #[test]
    #[timeout(30_000)]
    fn abort_ends_the_job_even_with_keep_going() {
        for (code, status, then) in [(42, 42, "idle"), (42, 42, "exit 3"), (256, 1, "idle"), (0, 0, "idle")] {
            let script = format!("on 0 && idle; echo cmd=abort exitcode={code} >&$PMI_FD; {then}");
            run(job("-n 2 --keep-going", &script))
                .ended(status, &format!("stratos: rank 1 aborted the job with code {code}\n"));
        }
    }

    #[test]
    #[timeout(30_000)]
    fn a_malformed_line_fails_the_job_without_being_quoted() {
        for (send, reason) in [
            ("echo secret", "a line has no cmd field"),
            ("echo cmd=put kvsname=k value=secret", "put has no key field"),
            ("echo cmd=publish_name value=secret", "the command 'publish_name' is not supported"),
            (r"printf '\377\n'", "a line is not text"),
            ("cat /dev/zero", "a line is longer than 4096 bytes"),
            ("yes cmd=get_appnum", "it does not read its replies"),
            ("yes cmd=barrier_in", "it entered a barrier twice"),
        ] {
            run(job("-n 2", &format!("exec 2>/dev/null; on 1 && {send} >&$PMI_FD; idle")))
                .ended(1, &format!("stratos: rank 1 broke the PMI protocol: {reason}\n"));
        }
        let outcome = run(job("-n 1 --keep-going", "ask nonsense"));
        assert_eq!(outcome.stdout, "cmd=error rc=-1 msg=a_line_has_no_cmd_field\n");
    }
}

mod streams {
    use super::*;

    #[test]
    #[timeout(30_000)]
    fn bytes_pass_unchanged_to_their_own_stream() {
        let output = job("-n 1", r"printf 'a\377\000\r\nlast'; printf '\376' >&2").output().unwrap();
        assert_eq!((&output.stdout[..], &output.stderr[..]), (&b"a\xff\0\r\nlast"[..], &b"\xfe"[..]));
    }

    #[test]
    #[timeout(30_000)]
    fn lines_written_in_pieces_stay_whole() {
        let outcome = run(job("-n 3", "printf $PMI_RANK; barrier; echo $PMI_RANK; printf last$PMI_RANK"));
        assert_eq!(outcome.ended(0, "").sorted(), ["00", "11", "22", "last0", "last1", "last2"]);
    }

    #[test]
    #[timeout(30_000)]
    fn long_lines_stay_whole_on_merged_streams() {
        let script = "line() { head -c 300000 /dev/zero | tr '\\0' $PMI_RANK; echo; }; line; line >&2; line";
        let outcome = run(after("exec 2>&1", &job("-n 4", script))).ended(0, "");
        let expected: Vec<_> = (0..12).map(|line| (line / 3).to_string().repeat(300_000)).collect();
        assert!(outcome.sorted() == expected);
    }

    #[test]
    #[timeout(30_000)]
    fn an_endless_line_takes_bounded_memory() {
        let mut running = Running::start(job("-n 1", "exec cat /dev/zero"));
        let copied = std::io::copy(&mut running.stdout.by_ref().take(128 << 20), &mut std::io::sink()).unwrap();
        assert_eq!(copied, 128 << 20);
        let peak_kib = status_field(&format!("/proc/{}", running.launcher.id()), "VmHWM:");
        assert!(peak_kib < 32 << 10, "{peak_kib} KiB");
        running.signal(Signal::TERM);
        assert_eq!(running.finish().status, Some(143));
    }

    #[test]
    #[timeout(30_000)]
    fn a_closed_stdout_ends_the_writers() {
        let mut running = Running::start(job("-n 2", "exec yes"));
        running.lines(1);
        drop(running.stdout);
        assert_eq!(running.launcher.wait().unwrap().code(), Some(141));
    }

    #[test]
    #[timeout(30_000)]
    fn lost_output_is_a_failure() {
        run(after("exec >/dev/full", &job("-n 1", "echo lost")))
            .ended(1, "stratos: cannot write to stdout: No space left on device (os error 28)\n");
    }

    #[test]
    #[timeout(30_000)]
    fn a_stalled_reader_does_not_hold_up_signals() {
        let mut running = Running::start(job("-n 1", "exec cat /dev/zero"));
        // The first piece of the line is larger than a pipe, so the launcher is now stuck in the middle of it.
        running.stdout.read_exact(&mut [0]).unwrap();
        running.signal(Signal::TERM);
        assert_eq!(running.launcher.wait().unwrap().code(), Some(143));
    }

    #[test]
    #[timeout(30_000)]
    fn only_rank_0_reads_stdin() {
        let mut running = Running::start(job("-n 3", "on 0 && barrier; echo $PMI_RANK:$(cat); on 0 || barrier"));
        running.launcher.stdin.as_mut().unwrap().write_all(b"input\n").unwrap();
        assert_eq!(running.finish().ended(0, "").sorted(), ["0:input", "1:", "2:"]);
    }
}

mod ending {
    use super::*;

    #[test]
    #[timeout(30_000)]
    fn the_first_failure_ends_the_job_and_is_reported_after_its_output() {
        run(job("-n 3", "on 1 || idle; printf why >&2; exit 7"))
            .ended(7, "why\nstratos: rank 1 exited with status 7\n");
        run(job("-n 3", "on 2 || idle; kill -KILL $$")).ended(137, "stratos: rank 2 was killed by SIGKILL\n");
    }

    #[test]
    #[timeout(30_000)]
    fn keep_going_lets_the_others_finish() {
        let outcome = run(job("-n 2 --keep-going", "on 1 && exit 3; barrier; echo survived; exit 4"))
            .ended(3, "stratos: rank 1 exited with status 3\nstratos: rank 0 exited with status 4\n");
        assert_eq!(outcome.stdout, "survived\n");
    }

    #[test]
    #[timeout(30_000)]
    fn no_descendant_outlives_the_job() {
        for (end, status) in [("exit 0", 0), ("on 0 && exit 9; wait", 9)] {
            let script = format!(
                "sleep 100 & echo $!; (setsid env -i sleep 100 & echo $!); trap '' TERM; sleep 100 & echo $!
                barrier; {end}"
            );
            let outcome = run(job("-n 2", &script));
            assert_eq!((outcome.status, outcome.sorted().len()), (Some(status), 6));
            assert!(!outcome.stdout.lines().any(exists));
        }
    }

    #[test]
    #[timeout(30_000)]
    fn an_inherited_child_is_left_alone() {
        // The bystander echoes the launcher's stdin, so it can answer only if it has survived.
        let bystander = "exec 5<&0; cat <&5 &";
        let mut running = Running::start(after(bystander, &job("-n 1", "env -i sleep 100 & echo $!")));
        let mut stdin = running.launcher.stdin.take().unwrap();
        let orphan = running.lines(1).remove(0);
        assert!(running.launcher.wait().unwrap().success());
        assert!(!exists(&orphan));
        stdin.write_all(b"alive\n").unwrap();
        assert_eq!(running.lines(1), ["alive"]);
    }

    #[test]
    #[timeout(30_000)]
    fn signals_are_forwarded() {
        for (signal, name) in [(Signal::INT, "INT"), (Signal::TERM, "TERM"), (Signal::HUP, "HUP")] {
            let script = format!("trap 'echo caught; exit' {name}; (echo ready; idle) & wait");
            let mut running = Running::start(job("-n 2", &script));
            running.lines(2);
            running.signal(signal);
            let outcome =
                running.finish().ended(128 + signal.as_raw(), &format!("stratos: ending the job on SIG{name}\n"));
            assert_eq!(outcome.sorted(), ["caught"; 2]);
        }
    }

    #[test]
    #[timeout(30_000)]
    fn nohup_is_respected() {
        let mut running = Running::start(after("trap '' HUP", &job("-n 1", "echo ready; cat")));
        running.lines(1);
        running.signal(Signal::HUP);
        running.finish().ended(0, "");
    }

    #[test]
    #[timeout(30_000)]
    fn ranks_that_ignore_a_signal_are_killed() {
        let mut running = Running::start(job("-n 2", "trap '' INT; echo $$; idle"));
        let ranks = running.lines(2);
        running.signal(Signal::INT);
        assert_eq!(running.finish().status, Some(130));
        assert!(!ranks.iter().any(|rank| exists(rank)));
    }

    #[test]
    #[timeout(30_000)]
    fn a_second_interrupt_kills_instead_of_being_forwarded() {
        let script = "trap 'echo caught; trap \"echo again; exit\" INT; echo armed' INT
            (trap '' INT; echo ready; idle) & wait; wait";
        let mut running = Running::start(job("-n 1", script));
        running.lines(1);
        running.signal(Signal::INT);
        assert_eq!(running.lines(2), ["caught", "armed"]);
        running.signal(Signal::INT);
        assert_eq!(running.finish().ended(130, "stratos: ending the job on SIGINT\n").stdout, "");
    }

    #[test]
    #[timeout(30_000)]
    fn ranks_die_with_a_killed_launcher() {
        let mut running = Running::start(job("-n 3", "echo $$; idle"));
        let open = |pid: &String| pidfd_open(Pid::from_raw(pid.parse().unwrap()).unwrap(), PidfdFlags::empty());
        let ranks: Vec<_> = running.lines(3).iter().map(|pid| open(pid).unwrap()).collect();
        running.signal(Signal::KILL);
        assert_eq!(running.finish().status, None);
        for rank in ranks {
            assert_eq!(poll(&mut [PollFd::new(&rank, PollFlags::IN)], None), Ok(1));
        }
    }

    #[test]
    #[timeout(30_000)]
    fn on_a_terminal_rank_0_reads_and_ctrl_c_arrives_once() {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let mut keyboard = File::from(openpt(flags).unwrap());
        unlockpt(&keyboard).unwrap();
        // Rank 2 leaves the terminal's process group. Every rank outlives the signal, so a second one would show.
        let script = r#"on 0 && read -r typed && echo $typed
            on 2 && detach=setsid
            exec $detach sh -c 'trap "echo caught" INT; (trap "" INT; echo ready; exec sleep 100) & wait; wait; wait'"#;
        let mut command = job("-n 3", script);
        command.stdin(ioctl_tiocgptpeer(&keyboard, flags).unwrap());
        // SAFETY: the closure only makes system calls.
        unsafe { command.pre_exec(|| Ok(setsid().and_then(|_| ioctl_tiocsctty(rustix::stdio::stdin()))?)) };
        let mut running = Running::start(command);
        keyboard.write_all(b"hello\n").unwrap();
        assert!(running.lines(4).contains(&"hello".to_owned()));
        keyboard.write_all(b"\x03").unwrap();
        assert_eq!(running.finish().ended(130, "stratos: ending the job on SIGINT\n").sorted(), ["caught"; 3]);
    }

    #[test]
    #[timeout(30_000)]
    fn the_launcher_sleeps_while_ranks_run() {
        let mut running = Running::start(job("-n 2", "on 1 && exit; barrier; echo ready; cat"));
        running.lines(1);
        let tasks = format!("/proc/{}/task", running.launcher.id());
        let activity = || -> Vec<_> {
            let read = |task: &str| {
                let asleep = fs::read_to_string(format!("{task}/status")).unwrap().contains("S (sleeping)");
                (asleep, status_field(task, "voluntary_ctxt_switches:"))
            };
            fs::read_dir(&tasks).unwrap().map(|task| read(task.unwrap().path().to_str().unwrap())).collect()
        };
        // A launcher that polls never has a quiet interval, and runs into the time limit.
        loop {
            let before = activity();
            thread::sleep(Duration::from_millis(1500));
            if before.iter().all(|&(asleep, _)| asleep) && before == activity() {
                break;
            }
        }
        running.finish().ended(0, "");
    }
}
