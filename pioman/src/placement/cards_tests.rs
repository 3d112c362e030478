//! The order of cards, on topologies written here.

use hwlocality::Topology;
use ntest::timeout;

use super::cards::Cards;

const NETWORK: u8 = 2;
const OPEN_FABRICS: u8 = 3;

fn object(kind: &str, index: u32, cpus: u32, nodes: u32, inside: &str) -> String {
    let sets =
        format!(r#"cpuset="{cpus:#x}" complete_cpuset="{cpus:#x}" nodeset="{nodes:#x}" complete_nodeset="{nodes:#x}""#);
    format!("<object type=\"{kind}\" os_index=\"{index}\" {sets}>\n{inside}</object>\n")
}

fn card(name: &str, kind: u8) -> String {
    format!("<object type=\"OSDev\" name=\"{name}\" osdev_type=\"{kind}\"/>\n")
}

/// Socket n has the CPUs 4n to 4n + 3, `eth`n and `mlx5_`n. The first two CPUs have `close`, and the machine `adrift`.
fn two_sockets(allowed: u32) -> Cards {
    let socket = |index: u32| {
        let (cpus, node) = (0xf << (4 * index), 1 << index);
        let pair = |half: u32| {
            let first = 4 * index + 2 * half;
            let inside = [first, first + 1].map(|cpu| object("PU", cpu, 1 << cpu, node, "")).concat();
            let inside = inside + &if first == 0 { card("close", NETWORK) } else { String::new() };
            object("Die", first / 2, 3 << first, node, &inside)
        };
        let cards = card(&format!("eth{index}"), NETWORK) + &card(&format!("mlx5_{index}"), OPEN_FABRICS);
        let inside = [object("NUMANode", index, cpus, node, ""), pair(0), pair(1), cards];
        object("Package", index, cpus, node, &inside.concat())
    };
    let machine = object("Machine", 0, 0xff, 3, &[socket(0), socket(1), card("adrift", NETWORK)].concat());
    let machine = machine.replacen('>', &format!(r#" allowed_cpuset="{allowed:#x}" allowed_nodeset="0x3">"#), 1);
    let xml = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<topology version=\"2.0\">\n{machine}</topology>\n");
    Cards::load(Topology::builder().from_xml(&xml).unwrap()).unwrap()
}

fn order(machine: &Cards, cards: &str, cpus: impl IntoIterator<Item = usize>) -> String {
    let cards: Vec<_> = cards.split(' ').collect();
    Vec::from_iter(machine.order(&cards, &cpus.into_iter().collect()).into_iter().map(|index| cards[index])).join(" ")
}

#[test]
#[timeout(60_000)]
fn the_card_on_the_caller_s_socket_comes_first() {
    let machine = two_sockets(0xff);
    assert_eq!(order(&machine, "eth0 eth1", [5]), "eth1 eth0");
    assert_eq!(order(&machine, "eth1 eth0", 0..4), "eth0 eth1");
    assert_eq!(order(&machine, "mlx5_0 mlx5_1", 4..8), "mlx5_1 mlx5_0");
    assert_eq!(order(&machine, "eth0 eth1", 3..6), "eth1 eth0");
    assert_eq!(machine.home("eth1"), Some(&(4..8).collect()));
}

#[test]
#[timeout(60_000)]
fn a_card_in_the_caller_s_part_of_the_socket_is_nearer_still() {
    let machine = two_sockets(0xff);
    assert_eq!(order(&machine, "eth1 eth0 close", [1]), "close eth0 eth1");
    assert_eq!(order(&machine, "eth1 eth0 close", [2]), "eth0 close eth1");
}

#[test]
#[timeout(60_000)]
fn ties_keep_their_order() {
    let machine = two_sockets(0xff);
    assert_eq!(order(&machine, "eth1 eth0", 0..8), "eth1 eth0");
    assert_eq!(order(&machine, "eth0 eth1", [3, 4]), "eth0 eth1");
    assert_eq!(order(&machine, "mlx5_0 eth0 mlx5_1 eth1", [7]), "mlx5_1 eth1 mlx5_0 eth0");
}

#[test]
#[timeout(60_000)]
fn what_is_unknown_keeps_its_place() {
    let machine = two_sockets(0xff);
    assert_eq!(order(&machine, "bond0 eth0 adrift eth1 veth0", [4]), "bond0 eth1 adrift eth0 veth0");
    assert_eq!(order(&machine, "eth0 eth1", [4, 99]), "eth0 eth1");
}

#[test]
#[timeout(60_000)]
fn a_job_that_is_confined_to_one_socket_still_sees_the_other() {
    assert_eq!(order(&two_sockets(0xf0), "eth0 eth1", 4..8), "eth1 eth0");
}
