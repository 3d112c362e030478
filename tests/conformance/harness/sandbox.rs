//! A network namespace for one job, inside a user namespace unless the tests run as root.

use std::env;
use std::io::Read;
use std::process::{Child, Command, Stdio};

/// The namespaces last while a shell waits in them for the end of its input.
pub struct Sandbox {
    holder: Child,
}

fn is_root() -> bool {
    // SAFETY: the call has no preconditions.
    unsafe { libc::geteuid() == 0 }
}

/// An ordinary user's path may lack `ip` and `tc`.
fn tool(name: &str) -> Command {
    let mut command = Command::new(name);
    command.env("PATH", env::var("PATH").unwrap_or_default() + ":/usr/sbin:/sbin");
    command
}

impl Sandbox {
    pub fn new() -> Sandbox {
        const NEEDS: &str = "this test needs util-linux, iproute2, and either root or the right to user namespaces";
        let mut command = tool("unshare");
        command.args((!is_root()).then_some("--map-root-user"));
        command.args(["--net", "sh", "-c", "ip link set lo up && echo && read -r _"]);
        let mut holder = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect(NEEDS);
        holder.stdout.take().unwrap().read_exact(&mut [0]).expect(NEEDS);
        Sandbox { holder }
    }

    /// Runs the program that is added to it inside, and in whatever further namespaces `options` ask of `unshare`.
    pub fn command(&self, options: &str) -> Command {
        let mut command = tool("nsenter");
        command.args(["--target", &self.holder.id().to_string(), "--net"]);
        command.args(if is_root() { &[][..] } else { &["--user", "--preserve-credentials"] });
        command.arg("unshare").args(options.split_whitespace());
        command
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // This closes its input first.
        self.holder.wait().unwrap();
    }
}

/// Runs a script, every command of which must succeed, and gives its output.
#[track_caller]
pub fn shell(script: &str) -> String {
    let output = tool("sh").args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "`{script}` failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
