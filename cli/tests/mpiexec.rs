//! The launcher under the names `mpiexec` and `mpirun`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use ntest::timeout;

fn mpiexec(options: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_stratos"));
    command.arg0("/some where/mpiexec").args(options.split_whitespace());
    command
}

/// The status, the sorted lines of stdout, and stderr.
fn run(command: &mut Command) -> (i32, Vec<String>, String) {
    let output = command.output().unwrap();
    let mut lines: Vec<_> = String::from_utf8(output.stdout).unwrap().lines().map(String::from).collect();
    lines.sort_unstable();
    (output.status.code().unwrap(), lines, String::from_utf8(output.stderr).unwrap())
}

#[track_caller]
fn assert_prints(command: &mut Command, expected: &[&str]) {
    let expected = expected.iter().map(|&line| line.into()).collect();
    assert_eq!(run(command), (0, expected, String::new()), "{command:?}");
}

#[test]
#[timeout(120_000)]
fn the_ranks_can_be_counted_in_every_usual_way() {
    for count in ["-n 2", "-np 2", "--np 2", "--np=2", "-c 2", "-ppn 2", "-N 2", "-n 2 -ppn 8", "-n 2 --"] {
        assert_prints(mpiexec(count).args(["printenv", "PMI_RANK"]), &["0", "1"]);
    }
    assert_prints(&mut mpiexec("printenv PMI_SIZE"), &["1"]);
    assert_prints(mpiexec("-np 2 printenv PMI_RANK").arg0("mpirun"), &["0", "1"]);
}

#[test]
#[timeout(120_000)]
fn options_that_ask_for_what_happens_anyway_are_accepted() {
    let host = rustix::system::uname().nodename().to_str().unwrap().to_owned();
    let hosts = format!("-hosts localhost,{host}:4");
    let others = ["--oversubscribe --allow-run-as-root -q", "-genvall", "--bind-to none", "--map-by :OVERSUBSCRIBE"];
    for options in others.into_iter().chain([&*hosts, "-H 127.0.0.1:2 --map-by=core"]) {
        assert_prints(mpiexec(options).args(["-n", "2", "printenv", "PMI_RANK"]), &["0", "1"]);
    }
}

#[test]
#[timeout(120_000)]
fn open_mpi_s_settings_are_ignored_aloud() {
    let (status, lines, stderr) = run(&mut mpiexec("--mca btl ^openib -n 1 echo ran"));
    assert_eq!((status, lines), (0, vec!["ran".into()]));
    assert!(stderr.contains("ignoring --mca btl"), "{stderr}");
}

#[test]
#[timeout(120_000)]
fn variables_and_the_folder_reach_the_ranks() {
    let mut command = mpiexec("-env A 1 -genv B=2=3 -x C=4 -x D -wdir /proc -genv E");
    command.args(["-two words", "sh", "-c", r#"echo "$A,$B,$C,$D,$E,$PWD,$(pwd -P)""#]).env("D", "5");
    assert_prints(&mut command, &["1,2=3,4,5,-two words,/proc,/proc"]);
    let output = mpiexec("-x").arg(OsStr::from_bytes(b"A=\xff")).args(["printenv", "A"]).output().unwrap();
    assert_eq!(output.stdout, b"\xff\n");
}

#[test]
#[timeout(120_000)]
fn the_program_s_arguments_are_left_alone() {
    assert_prints(mpiexec("-n 1 printf %s, -n 3 --help").arg("a b"), &["-n,3,--help,a b,"]);
}

#[test]
#[timeout(120_000)]
fn without_cleanup_the_others_outlive_a_failure() {
    let script = "[ $PMI_RANK = 1 ] && exit 3; sleep 0.5; echo done";
    let (status, lines, _) = run(mpiexec("-disable-auto-cleanup -n 2 sh -c").arg(script));
    assert_eq!((status, lines), (3, vec!["done".into()]));
}

#[test]
#[timeout(120_000)]
fn what_cannot_be_honoured_is_refused_with_the_remedy() {
    let cases = [
        ("-hosts localhost,elsewhere.invalid echo ran", 2, "'elsewhere.invalid'; start the job with MPICH's mpiexec"),
        ("--hostfile nodes echo ran", 2, "srun --mpi=pmi2"),
        ("-n 1 echo ran : -n 1 echo ran", 2, "for several, use MPICH's mpiexec"),
        ("-configfile jobs", 2, "for several, use MPICH's mpiexec"),
        ("--bind-to socket echo ran", 2, "core or none"),
        ("--map-by ppr:2:socket echo ran", 2, "'ppr:2:socket'"),
        ("--tag-output echo ran", 2, "--tag-output is not supported"),
        ("--oversubscribe=no echo ran", 2, "takes no value"),
        ("-x =1 echo ran", 2, "the name of a variable"),
        ("-n 0 echo ran", 2, "-n: a job has 1 to 4096 ranks"),
        ("-np echo ran", 2, "-np: a job has"),
        ("-n", 2, "-n needs a value"),
        ("-n 2", 2, "name a program"),
        ("-wdir /no/such echo ran", 1, "cannot enter '/no/such'"),
    ];
    for (line, expected, words) in cases {
        let (status, lines, stderr) = run(&mut mpiexec(line));
        assert!(status == expected && lines.is_empty() && stderr.contains(words), "{line}: {status} {stderr}");
    }
}

#[test]
#[timeout(120_000)]
fn it_says_what_it_is() {
    assert_prints(&mut mpiexec("--version"), &[concat!("mpiexec (Stratos) ", env!("CARGO_PKG_VERSION"))]);
    assert!(run(&mut mpiexec("-help")).1.concat().contains("Usage: mpiexec"));
}
