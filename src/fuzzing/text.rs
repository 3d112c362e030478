//! The parsers of text: addresses, and a launcher's answers.

use std::io::Write;
use std::net::{Ipv4Addr, Shutdown, SocketAddr};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use stratos_drivers::Driver;
use stratos_drivers::shm::Shm;
use stratos_drivers::tcp::Tcp;

use crate::launch::pmi::Pmi;
use crate::{Address, Error};

/// The data, with a word for each of the bytes from 128 on while the words last.
fn spell(data: &[u8], words: &[&str]) -> Vec<u8> {
    let word = |byte: u8| words.get(usize::from(byte.checked_sub(128)?)).map(|word| word.as_bytes());
    data.iter().map(|byte| word(*byte).unwrap_or(std::slice::from_ref(byte))).collect::<Vec<_>>().concat()
}

thread_local! {
    /// They only read addresses. Nothing that a fuzzer has written is ever dialled.
    static DRIVERS: (Shm, Tcp) = (
        Shm::new().expect("shm starts"),
        Tcp::new((Ipv4Addr::LOCALHOST, 0).into(), Duration::from_secs(30)).expect("tcp starts"),
    );
}

/// Text is refused, or is an address that prints as it reads. Gives the number of routes to it.
pub fn address(data: &[u8]) -> usize {
    DRIVERS.with(|(shm, tcp)| {
        let (own, long) = (shm.address(), "f".repeat(500));
        let host = own.split(',').next().expect("an address starts with its host");
        let (start, here) = ("stratos:000102030405060708090a0b0c0d0e0F", format!("/tcp:{host},80,"));
        let words =
            [start, &here, "/tcp:far,1,", "/shm:", host, ",", "127.0.0.1,", "::1,", "192.0.2.1,", "\u{feff}", &long];
        let address = match String::from_utf8_lossy(&spell(data, &words)).parse::<Address>() {
            Ok(address) => address,
            Err(error) => {
                assert!(matches!(&error, Error::Invalid { message } if message.len() < 200), "{error}");
                return 0;
            }
        };
        let printed = address.to_string();
        assert!(printed.len() <= 4096 && printed.bytes().all(|byte| byte.is_ascii_graphic()));
        assert_eq!(printed.parse().as_ref(), Ok(&address));
        let routes = |driver: &dyn Driver| address.part(driver.name()).map_or(Vec::new(), |part| driver.routes(part));
        let over_tcp = routes(tcp);
        assert!(over_tcp.iter().all(|route| route.parse::<SocketAddr>().is_ok()), "{over_tcp:?}");
        over_tcp.len() + routes(shm).len()
    })
}

/// The data are all that a launcher says. Each call succeeds, or fails with a plain line. Gives how many succeeded.
pub fn pmi_client(data: &[u8]) -> usize {
    const SECRET: &str = "0123456789abcdef";
    let long = "x".repeat(4000);
    let words = [
        "cmd=initack\ncmd=set size=2\ncmd=set rank=1\ncmd=set debug=0\n",
        "cmd=response_to_init\ncmd=maxes vallen_max=",
        "\ncmd=my_kvsname kvsname=job\n",
        "cmd=put_result",
        "cmd=barrier_out",
        "cmd=get_result value=",
        "cmd=appnum appnum=",
        "cmd=finalize_ack",
        "cmd=initack\n",
        " rc=",
        " msg=",
        " rank=",
        " size=",
        "\n",
        &long,
    ];
    let Some((&calls, data)) = data.split_first() else { return 0 };
    let (socket, mut launcher) = UnixStream::pair().expect("there are descriptors to spare");
    launcher.set_nonblocking(true).expect("a socket need not block");
    let answers = spell(data, &words);
    launcher.write_all(&answers[..answers.len().min(40_000)]).expect("a socket holds that much");
    launcher.shutdown(Shutdown::Write).expect("it is connected");

    let mut pmi = Pmi::new(socket.into());
    let call = |call| match call {
        0 => pmi.introduce(1).map(drop),
        1 => pmi.init(),
        2 => pmi.put("secret", SECRET),
        3 => pmi.barrier(),
        4 => pmi.get("secret").map(|value| assert!(value.len() < 16 * 1024)),
        5 => pmi.app_number().map(drop),
        6 => pmi.finalize(),
        _ => pmi.abort(1, Duration::from_secs(1)).map_err(crate::launch::pmi::failure),
    };
    let check = |error: &Error| {
        let Error::Launcher { message } = error else { panic!("{error:?}") };
        assert!(!message.contains(char::is_control), "{message:?}");
        assert!(!message.contains(SECRET) || String::from_utf8_lossy(&answers).contains(SECRET), "the key is shown");
    };
    (0..8)
        .filter(|bit| calls >> bit & 1 == 1)
        .map(call)
        .filter(|result| result.as_ref().inspect_err(|e| check(e)).is_ok())
        .count()
}

#[cfg(test)]
mod tests {
    use ntest::timeout;

    use super::*;

    /// Runs `body` on texts that start with one byte and go on mostly with words, and adds up what it gives.
    fn run_seeded(body: fn(&[u8]) -> usize, first: fn(usize) -> u8) -> usize {
        let mut random = fastrand::Rng::with_seed(1);
        let mut byte = move || if random.u8(..8) == 0 { random.u8(..) } else { random.u8(128..143) };
        (0..4000)
            .map(|turn| body(&Vec::from_iter([first(turn)].into_iter().chain((0..turn % 9).map(|_| byte())))))
            .sum()
    }

    #[test]
    #[timeout(60_000)]
    fn random_addresses_are_refused_or_print_as_they_read() {
        assert!(run_seeded(address, |_| 128) > 10);
    }

    #[test]
    #[timeout(60_000)]
    fn random_answers_of_a_launcher_are_taken_or_refused() {
        assert!(run_seeded(pmi_client, |turn| turn as u8) > 100);
    }
}
