//! The command line of `stratos bench`.

use std::path::PathBuf;
use std::time::Duration;

use clap::ValueHint;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;

use super::size::{self, GIB, KIB, MIB, Size};

pub const EXAMPLES: &str = "Examples:
  stratos bench priority --report report.html
  stratos bench pingpong --driver tcp --sizes 4,64K,8M --json";

const DRIVERS: [&str; 3] = ["shm", "tcp", "ofi"];

/// The defaults of `tail`.
const PING_SIZE: usize = 8;
pub const BULK_SIZE: usize = 8 * MIB;

const MAX_SECONDS: f64 = 3600.0;

#[derive(clap::Subcommand)]
pub enum Benchmark {
    /// Latency and throughput of one flow with no QoS, beside the aggregate strategy
    ///
    /// By default it takes 10 s, on the powers of two from 4 B to 8 MiB. Sizes go up to 1 GiB.
    #[command(after_help = "Examples:
  stratos bench pingpong --sizes 4,64K,8M
  stratos bench pingpong --driver tcp --csv pingpong.csv")]
    Pingpong {
        #[command(flatten)]
        options: Options,
        /// Also measure two processes that spin on a shared cache line, with no library
        #[arg(long)]
        bare: bool,
    },
    /// One flow's latency behind 1, 2, 4 and 8 others, with and without priority
    ///
    /// By default it takes 15 s, on 4 B, 4 KiB, 64 KiB, 1 MiB and 8 MiB. Sizes go up to 64 MiB.
    ///
    /// With --report it then runs pingpong and tail, each for a third of that time, and the page has the plots of all
    /// three. Stdout and --csv have priority alone.
    #[command(after_help = "Examples:
  stratos bench priority --report report.html
  stratos bench priority --sizes 1M --seconds 5")]
    Priority {
        #[command(flatten)]
        options: Options,
    },
    /// Percentiles of small pings beside continuous bulk data, under each policy
    ///
    /// By default it takes 15 s, on pings of 8 B. Sizes go up to 1 MiB.
    #[command(after_help = "Examples:
  stratos bench tail --report tail.html
  stratos bench tail --sizes 8,4K --bulk 1M")]
    Tail {
        #[command(flatten)]
        options: Options,
        /// The size of the bulk messages, up to 256M
        #[arg(long, value_name = "SIZE", default_value_t = Size(BULK_SIZE), value_parser = parse_bulk)]
        bulk: Size,
    },
    /// Messages per second, from one thread and from 8, and the shares that flow weights and rate caps yield
    ///
    /// By default it takes 16 s, and counts messages of 8 B, 64 B, 1 KiB and 8 KiB. Sizes go up to 1 GiB.
    #[command(after_help = "Examples:
  stratos bench rate --sizes 8,1K
  stratos bench rate --driver tcp --json")]
    Rate {
        #[command(flatten)]
        options: Options,
    },
    /// How much of a transfer goes on while the program sleeps, with and without the progress thread
    ///
    /// By default it takes 20 s, on 8 MiB. Sizes go up to 1 GiB.
    #[command(after_help = "Examples:
  stratos bench overlap --sizes 1M,8M
  stratos bench overlap --report overlap.html")]
    Overlap {
        #[command(flatten)]
        options: Options,
    },
    /// How soon a waiter of each grade reacts beside compute threads, and its CPU time
    ///
    /// By default it takes 45 s, on answers of 8 B and 1 MiB. Sizes go up to 64 MiB.
    #[command(after_help = "Examples:
  stratos bench reactivity --threads 0,4 --sizes 8
  stratos bench reactivity --csv reactivity.csv")]
    Reactivity {
        #[command(flatten)]
        options: Options,
        /// Numbers of compute threads, up to 1024 [default: none, as many as CPUs, and twice as many]
        #[arg(long, value_name = "LIST", value_delimiter = ',', allow_negative_numbers = true)]
        #[arg(value_parser = clap::value_parser!(u16).range(..=1024))]
        threads: Vec<u16>,
    },
    /// One large message on each link to the peer and on all together, with and without urgent pings
    ///
    /// By default it takes 10 s, on 16 MiB. Sizes go from 1 B to 1 GiB.
    #[command(after_help = "Examples:
  stratos bench rails --driver tcp
  stratos bench rails --sizes 1M,64M --report rails.html")]
    Rails {
        #[command(flatten)]
        options: Options,
    },
    /// Forecasts against the times that transfers then take, also just after the link has changed
    ///
    /// By default it takes 10 s, on the powers of four from 64 KiB to 64 MiB. Sizes go up to 1 GiB.
    #[command(after_help = "Examples:
  stratos bench forecast --sizes 1M,16M
  stratos bench forecast --driver tcp --change ./slow-the-link.sh")]
    Forecast {
        #[command(flatten)]
        options: Options,
        /// A shell command with which rank 0 then changes the link; may be repeated
        #[arg(long, value_name = "COMMAND")]
        change: Vec<String>,
    },
}

#[derive(clap::Args)]
pub struct Options {
    /// The driver to use [default: the library's choice, within STRATOS_DRIVERS]
    #[arg(long, value_parser = driver_parser(), ignore_case = true)]
    pub driver: Option<String>,
    /// Message sizes, such as 4,64K,8M (K is 1024)
    #[arg(long, value_name = "LIST", num_args = 1.., allow_negative_numbers = true)]
    sizes: Vec<String>,
    /// How long to measure for
    #[arg(long, value_parser = parse_seconds, allow_negative_numbers = true)]
    seconds: Option<Duration>,
    /// Print one JSON object per line in place of the table
    #[arg(long)]
    pub json: bool,
    /// Also write a web page of plots and tables, which needs no other file
    #[arg(long, value_name = "FILE.html", value_hint = ValueHint::FilePath)]
    pub report: Option<PathBuf>,
    /// Also write the records of --json as CSV
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub csv: Option<PathBuf>,
}

/// What to measure, with the benchmark's defaults filled in.
pub struct Plan {
    /// Never empty.
    pub sizes: Vec<usize>,
    pub budget: Duration,
}

impl Benchmark {
    pub fn options(&self) -> &Options {
        match self {
            Benchmark::Pingpong { options, .. }
            | Benchmark::Priority { options }
            | Benchmark::Tail { options, .. }
            | Benchmark::Rate { options }
            | Benchmark::Overlap { options }
            | Benchmark::Reactivity { options, .. }
            | Benchmark::Rails { options }
            | Benchmark::Forecast { options, .. } => options,
        }
    }

    pub fn plan(&self) -> Result<Plan, clap::Error> {
        // The limits keep the two ranks' buffers to a few GiB.
        let (usual, limit, seconds) = match self {
            Benchmark::Pingpong { .. } => (pingpong_sizes(), GIB, 10),
            Benchmark::Priority { .. } => (vec![4, 4 * KIB, 64 * KIB, MIB, 8 * MIB], 64 * MIB, 15),
            Benchmark::Tail { .. } => (vec![PING_SIZE], MIB, 15),
            Benchmark::Rate { .. } => (vec![8, 64, KIB, 8 * KIB], GIB, 16),
            Benchmark::Overlap { .. } => (vec![8 * MIB], GIB, 20),
            Benchmark::Reactivity { .. } => (vec![8, MIB], 64 * MIB, 45),
            Benchmark::Rails { .. } => (vec![16 * MIB], GIB, 10),
            Benchmark::Forecast { .. } => ((8..=13).map(|power| 1 << (2 * power)).collect(), GIB, 10),
        };
        let options = self.options();
        let sizes = parse_sizes(&options.sizes, limit)?.unwrap_or(usual);
        if matches!(self, Benchmark::Rails { .. }) && sizes.contains(&0) {
            return Err(invalid_sizes(&options.sizes, "an empty message has no rate"));
        }
        Ok(Plan { sizes, budget: options.seconds.unwrap_or(Duration::from_secs(seconds)) })
    }
}

impl Options {
    /// The plans of `pingpong` and `tail`, for the page of a `priority` that has this `plan`.
    pub fn companions(&self, plan: &Plan) -> [Plan; 2] {
        let sizes = if self.sizes.is_empty() { pingpong_sizes() } else { plan.sizes.clone() };
        [sizes, vec![PING_SIZE]].map(|sizes| Plan { sizes, budget: plan.budget / 3 })
    }
}

impl Plan {
    pub fn largest(&self) -> usize {
        self.sizes.iter().copied().max().unwrap_or(0)
    }
}

fn pingpong_sizes() -> Vec<usize> {
    (2..=23).map(|power| 1 << power).collect()
}

/// Gives the name in lower case, since `ignore_case` passes it on as it was typed.
pub fn driver_parser() -> impl TypedValueParser<Value = String> {
    PossibleValuesParser::new(DRIVERS).map(|name| name.to_lowercase())
}

/// Reads the words of `--sizes`, if there are any.
pub fn parse_sizes(words: &[String], limit: usize) -> Result<Option<Vec<usize>>, clap::Error> {
    let parse = || size::parse_list(&words.join(" "), Size(limit)).map_err(|problem| invalid_sizes(words, &problem));
    (!words.is_empty()).then(parse).transpose()
}

fn invalid_sizes(words: &[String], problem: &str) -> clap::Error {
    let message = format!("invalid value '{}' for '--sizes': {problem}\n", words.join(" "));
    clap::Error::raw(ErrorKind::ValueValidation, message)
}

fn parse_bulk(text: &str) -> Result<Size, String> {
    match size::parse(text, Size(256 * MIB))? {
        0 => Err("bulk messages cannot be empty".into()),
        size => Ok(Size(size)),
    }
}

pub fn parse_seconds(text: &str) -> Result<Duration, String> {
    match text.trim().parse() {
        Ok(seconds) if seconds > 0.0 && seconds <= MAX_SECONDS => Ok(Duration::from_secs_f64(seconds)),
        _ => Err(format!("expected a number above 0 and at most {MAX_SECONDS}")),
    }
}
