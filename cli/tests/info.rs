//! `stratos info`, and with it the choice of drivers and rails, in real processes that keep to loopback or to a
//! network namespace of their own.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use ntest::timeout;
use rustix::thread::{CpuSet, sched_getaffinity};

const STRATOS: &str = env!("CARGO_BIN_EXE_stratos");
const KEY: &str = "c0ffee00c0ffee00c0ffee00c0ffee00c0ffee00c0ffee00c0ffee00c0ffee00";

/// A host with the cards `far`, `near` and `unplugged`, in that order.
const THREE_CARDS: &str = "set -e; ip link set lo up; n=0
    for card in far near unplugged; do
        ip link add $card type veth peer name end$n; ip address add 198.18.$n.1/24 dev $card; ip link set $card up
        n=$((n + 1))
    done
    ip link set end0 up; ip link set end1 up
    for card in far near; do until ip link show $card | grep -q 'state UP'; do sleep 0.01; done; done
    exec taskset -c \"$1\" \"$0\" info";

#[derive(Debug)]
struct Info {
    status: Option<i32>,
    /// The lines of stdout, with single spaces.
    lines: Vec<String>,
    stderr: String,
}

fn run(command: &mut Command, variables: &[(&str, &str)]) -> Info {
    let is_setting = |name: &str| ["STRATOS_", "FI_", "HWLOC_"].iter().any(|prefix| name.starts_with(prefix));
    for (name, _) in env::vars_os().filter(|(name, _)| is_setting(&name.to_string_lossy())) {
        command.env_remove(name);
    }
    let output = command.envs(variables.iter().copied()).stdin(Stdio::null()).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    let lines = stdout.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect();
    Info { status: output.status.code(), lines, stderr }
}

fn info(variables: &[(&str, &str)]) -> Info {
    run(Command::new(STRATOS).arg("info"), &[&[("STRATOS_INTERFACES", "lo")], variables].concat())
}

fn first_cpu() -> usize {
    let set = sched_getaffinity(None).unwrap();
    (0..CpuSet::MAX_CPU).find(|&cpu| set.is_set(cpu)).unwrap()
}

/// Runs on the first CPU.
fn info_with_three_cards(variables: &[(&str, &str)]) -> Info {
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net", "sh", "-c", THREE_CARDS, STRATOS, &first_cpu().to_string()]);
    run(command.env("PATH", env::var("PATH").unwrap() + ":/usr/sbin:/sbin"), variables)
}

fn write_file(directory: &str, name: &str, text: &str) -> PathBuf {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("info-{directory}"));
    fs::create_dir_all(&directory).unwrap();
    fs::write(directory.join(name), text).unwrap();
    directory.join(name)
}

impl Info {
    #[track_caller]
    fn assert_shows(&self, starts: &[&str]) -> &Info {
        for start in starts {
            assert!(self.lines.iter().any(|line| line.starts_with(start)), "no line starts with {start:?}: {self:#?}");
        }
        self
    }

    /// There is a line on stderr for each, which holds its words.
    #[track_caller]
    fn assert_errors(&self, errors: &[&[&str]]) -> &Info {
        let found: Vec<_> = self.stderr.lines().filter(|line| line.starts_with("stratos: ")).collect();
        assert_eq!((self.status, found.len()), (Some((!errors.is_empty()).into()), errors.len()), "{self:#?}");
        for (line, words) in found.iter().zip(errors) {
            assert!(words.iter().all(|word| line.contains(word)), "{line:?} lacks one of {words:?}");
        }
        self
    }

    #[track_caller]
    fn rails(&self, driver: &str) -> Vec<&str> {
        let section = self.assert_errors(&[]).lines.iter().skip_while(|line| !line.starts_with("Rails"));
        let used = section.take_while(|line| !line.is_empty()).filter(|line| !line.contains("not used"));
        used.filter_map(|line| line.strip_prefix(driver)?.split_whitespace().next()).collect()
    }
}

#[test]
#[timeout(120_000)]
fn it_shows_the_drivers_libfabric_the_topology_and_the_defaults() {
    let topology = if cfg!(feature = "hwloc") { "machine packages " } else { "machine unknown" };
    info(&[]).assert_errors(&[]).assert_shows(&[
        concat!("Stratos ", env!("CARGO_PKG_VERSION")),
        "shm used large messages ",
        "ofi not used ",
        "tcp used listens at 127.0.0.1",
        "tcp lo within this host",
        "version ",
        "provider shm software",
        "provider tcp",
        topology,
        "drivers automatic from the default",
        "interfaces lo from STRATOS_INTERFACES",
        "max_rails 2 from the default",
        "peer_timeout 30s from the default",
        "key_file none: the job's key, or a new one from the default",
        "envelope_limit 1200000 from the default",
    ]);
}

#[test]
#[timeout(120_000)]
fn it_says_where_each_setting_comes_from() {
    let variables = [
        ("STRATOS_DRIVERS", " TCP "),
        ("STRATOS_MAX_RAILS", "4\n"),
        ("STRATOS_PEER_TIMEOUT", "2.5 s"),
        ("STRATOS_PROGRESS", "Off"),
        ("FI_PROVIDER", " "),
    ];
    info(&variables).assert_errors(&[]).assert_shows(&[
        "shm not used STRATOS_DRIVERS leaves it out",
        "drivers tcp from STRATOS_DRIVERS",
        "max_rails 4 from STRATOS_MAX_RAILS",
        "peer_timeout 2.5s from STRATOS_PEER_TIMEOUT",
        "progress off from STRATOS_PROGRESS",
        "provider the best from the default",
    ]);
}

#[test]
#[timeout(120_000)]
fn it_names_every_mistake_and_still_prints_the_rest() {
    let variables = [
        ("STRATOS_DRIVERS", "pigeon"),
        ("STRATOS_MAX_RAILS", "5"),
        ("STRATOS_PEER_TIMEOUT", "soon"),
        ("STRATOS_PROGRESS", "yes"),
        ("STRATOS_KEY_FILE", "/absent/key"),
        ("STRATOS_INTERFACES", "pigeon0"),
    ];
    info_with_three_cards(&variables)
        .assert_errors(&[
            &["\"pigeon\"", "STRATOS_DRIVERS", "shm, ofi, tcp"],
            &["STRATOS_MAX_RAILS", "\"5\"", "1 to 4"],
            &["STRATOS_PEER_TIMEOUT", "\"soon\""],
            &["STRATOS_PROGRESS", "\"yes\""],
            &["/absent/key"],
            &["STRATOS_INTERFACES", "\"pigeon0\"", "\"lo\", \"far\""],
        ])
        .assert_shows(&["shm used", "tcp not used", "version ", "max_rails 2 from the default, in place of a mistake"]);
}

#[test]
#[timeout(120_000)]
fn it_never_prints_a_key() {
    let (good, bad) = (write_file("key", "good", KEY), write_file("key", "bad", &KEY[1..]));
    let [good, bad, misplaced] =
        [good.to_str().unwrap(), bad.to_str().unwrap(), KEY].map(|value| info(&[("STRATOS_KEY_FILE", value)]));
    good.assert_errors(&[]).assert_shows(&["key_file \""]);
    bad.assert_errors(&[&["63 digits"]]);
    misplaced.assert_errors(&[&["STRATOS_KEY_FILE holds a key"]]);
    assert!(!format!("{good:?} {bad:?} {misplaced:?}").contains("c0ffee"));
}

#[test]
#[timeout(120_000)]
fn without_libfabric_the_other_drivers_work_and_asking_for_ofi_says_what_to_install() {
    // The loader stops at the first file of that name.
    let decoy = write_file("hidden", "libfabric.so.1", "");
    let hidden = ("LD_LIBRARY_PATH", decoy.parent().unwrap().to_str().unwrap());
    info(&[hidden]).assert_errors(&[]).assert_shows(&["shm used", "tcp used", "unavailable cannot use libfabric"]);
    for asker in [("STRATOS_DRIVERS", "ofi,tcp"), ("FI_PROVIDER", "tcp")] {
        let info = info(&[hidden, asker]);
        info.assert_errors(&[&[asker.0, "install", "libfabric1"]]).assert_shows(&["ofi failed", "tcp used"]);
    }
}

#[test]
#[timeout(120_000)]
fn ofi_is_forced_by_its_name_or_by_a_provider_s_unless_the_list_leaves_it_out() {
    assert_eq!(info(&[("FI_PROVIDER", "tcp")]).assert_shows(&["ofi used on the provider tcp"]).rails("ofi"), ["lo"]);
    info(&[("FI_PROVIDER", "shm")]).assert_errors(&[]).assert_shows(&["ofi used on the provider shm", "tcp used"]);
    let named = info(&[("STRATOS_DRIVERS", "ofi")]);
    named.assert_errors(&[]).assert_shows(&["ofi used", "tcp not used"]);
    assert!(!named.lines.iter().any(|line| line == "ofi used on the provider shm"), "{named:#?}");
    let listed = info(&[("FI_PROVIDER", "tcp"), ("STRATOS_DRIVERS", "shm,tcp")]);
    listed.assert_errors(&[]).assert_shows(&["ofi not used STRATOS_DRIVERS leaves it out"]);
}

#[test]
#[timeout(120_000)]
fn an_unknown_provider_is_an_error_that_lists_those_that_exist() {
    info(&[("FI_PROVIDER", "pigeon")]).assert_errors(&[&["FI_PROVIDER", "\"pigeon\"", "shm", "tcp"]]);
}

#[test]
#[timeout(120_000)]
fn rails_are_the_listed_interfaces_in_the_list_s_order() {
    let all = info_with_three_cards(&[]);
    assert_eq!(all.rails("tcp"), ["far", "near", "unplugged", "lo"]);
    all.assert_shows(&["tcp unplugged 198.18.2.1/24; down", "tcp used listens at 127.0.0.1, 198.18.0.1, 198.18.1.1"]);

    let listed = info_with_three_cards(&[("STRATOS_INTERFACES", "absent0,near,far"), ("FI_PROVIDER", "tcp")]);
    assert_eq!((listed.rails("tcp"), listed.rails("ofi")), (vec!["near", "far", "lo"], vec!["near", "far"]));
    listed.assert_shows(&["tcp used listens at 198.18.1.1, 198.18.0.1", "tcp unplugged not used"]);
}

#[test]
#[timeout(120_000)]
fn the_nearest_card_comes_first_only_with_hwloc() {
    // hwloc writes a set as words of 32 bits.
    let set = |cpus: &[usize]| {
        let word = |word| cpus.iter().filter(|&cpu| cpu / 32 == word).map(|cpu| 1 << (cpu % 32)).sum::<u32>();
        Vec::from_iter((0..=cpus[cpus.len() - 1] / 32).rev().map(|index| format!("{:#010x}", word(index)))).join(",")
    };
    let object = |kind: &str, index: usize, cpus: &[usize], inside: &str| {
        let sets = format!(r#"cpuset="{0}" complete_cpuset="{0}" nodeset="0x1" complete_nodeset="0x1""#, set(cpus));
        format!("<object type=\"{kind}\" os_index=\"{index}\" {sets}>\n{inside}</object>\n")
    };
    let socket = |cpu, card: &str| {
        let card = format!("<object type=\"OSDev\" name=\"{card}\" osdev_type=\"2\"/>\n");
        object("Package", cpu, &[cpu], &(object("PU", cpu, &[cpu], "") + &card))
    };
    let cpus = [first_cpu(), first_cpu() + 1];
    let inside = [object("NUMANode", 0, &cpus, ""), socket(cpus[0], "near"), socket(cpus[1], "far")].concat();
    let xml = format!("<topology version=\"2.0\">\n{}</topology>\n", object("Machine", 0, &cpus, &inside));
    let file = write_file("topology", "two-sockets.xml", &xml);

    let info = info_with_three_cards(&[
        ("HWLOC_XMLFILE", file.to_str().unwrap()),
        ("STRATOS_INTERFACES", "far,near"),
        ("FI_PROVIDER", "tcp"),
        ("STRATOS_MAX_RAILS", "1"),
    ]);
    let [first, second] = if cfg!(feature = "hwloc") { ["near", "far"] } else { ["far", "near"] };
    assert_eq!((info.rails("tcp"), info.rails("ofi")), (vec![first, second, "lo"], vec![first]));
    let place = if cfg!(feature = "hwloc") { format!("near CPUs {}", cpus[1]) } else { "place unknown".into() };
    info.assert_shows(&[&format!("tcp far 198.18.0.1/24; {place}")]);
}
