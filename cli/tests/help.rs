//! What the command says of itself: its help, and its completion scripts.

mod common;

use std::io;
use std::process::Command;

use ntest::timeout;

use self::common::printed;

fn stratos(args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_stratos"));
    command.args(args.split_whitespace());
    command
}

#[test]
#[timeout(300_000)]
fn every_help_ends_with_examples_of_its_own_command() {
    let (mut commands, mut seen) = (vec![String::new()], 0);
    while let Some(words) = commands.pop() {
        let help = printed(stratos(&words).arg("--help"));
        let last = help.trim_end().rsplit("\n\n").next().unwrap();
        assert!(last.starts_with("Example") && last.contains(&format!("stratos{words}")), "{help}");
        let listed = help.lines().skip_while(|&line| line != "Commands:").skip(1);
        let names = listed.map_while(|line| line.split_whitespace().next()).filter(|&name| name != "help");
        commands.extend(names.map(|name| format!("{words} {name}")));
        seen += 1;
    }
    assert!(seen >= 14, "only {seen} commands were found");
}

#[test]
#[timeout(300_000)]
fn bash_completes_an_option_of_a_benchmark() {
    let ask = "COMP_WORDS=(stratos bench tail --rep); COMP_CWORD=3; _stratos stratos --rep tail; echo $COMPREPLY";
    let script = format!(r#"eval "$("$0" completions bash)"; {ask}"#);
    assert_eq!(printed(Command::new("bash").args(["-c", &script, env!("CARGO_BIN_EXE_stratos")])), "--report\n");
}

#[test]
#[timeout(300_000)]
fn other_shells_get_a_script_or_a_refusal() {
    for shell in ["zsh", "Fish", "elvish", "powershell"] {
        assert!(printed(stratos("completions").arg(shell)).contains("reactivity"), "{shell}");
    }
    assert_eq!(stratos("completions csh").output().unwrap().status.code(), Some(2));
    let (_, closed) = io::pipe().unwrap();
    assert_eq!(printed(stratos("completions bash").stdout(closed)), "");
}

#[test]
#[timeout(300_000)]
fn a_driver_is_read_in_any_case() {
    for args in ["bench pingpong --sizes 4 --driver SHM", "sample --sizes 64K --driver Shm"] {
        assert!(printed(stratos(args).args(["--seconds", "0.05", "--json"])).contains(r#""driver":"shm""#));
    }
}
