//! The syntax of PMI-1 requests.

/// A request. It has no `Debug`, because values hold the session's secret key.
pub enum Request<'a> {
    Init { version: &'a str },
    GetMaxes,
    GetAppnum,
    GetUniverseSize,
    GetMyKvsname,
    Put { kvsname: &'a str, key: &'a str, value: &'a str },
    Get { kvsname: &'a str, key: &'a str },
    BarrierIn,
    Finalize,
    Abort { code: i32 },
}

impl<'a> Request<'a> {
    /// Parses a line without its newline. An error quotes at most the command's name, never a value.
    pub fn parse(line: &'a [u8]) -> Result<Self, String> {
        let line = str::from_utf8(line).map_err(|_| "a line is not text")?;
        // A value may hold spaces, so it runs to the end of the line.
        let (fields, value) = line.split_once(" value=").map_or((line, None), |(fields, value)| (fields, Some(value)));
        let find = |name: &str| fields.split_whitespace().find_map(|field| field.strip_prefix(name)?.strip_prefix('='));
        let command = find("cmd").or_else(|| find("mcmd")).ok_or("a line has no cmd field")?;
        let missing = |name: &str| format!("{command} has no {name} field");
        let field = |name| find(name).ok_or_else(|| missing(name));
        Ok(match command {
            "init" => Self::Init { version: field("pmi_version")? },
            "get_maxes" => Self::GetMaxes,
            "get_appnum" => Self::GetAppnum,
            "get_universe_size" => Self::GetUniverseSize,
            "get_my_kvsname" => Self::GetMyKvsname,
            "put" => Self::Put {
                kvsname: field("kvsname")?,
                key: field("key")?,
                value: value.ok_or_else(|| missing("value"))?,
            },
            "get" => Self::Get { kvsname: field("kvsname")?, key: field("key")? },
            "barrier_in" => Self::BarrierIn,
            "finalize" => Self::Finalize,
            "abort" => Self::Abort { code: find("exitcode").and_then(|code| code.parse().ok()).unwrap_or(1) },
            _ => {
                let name: String = command.chars().take_while(|c| matches!(c, 'a'..='z' | '_')).take(24).collect();
                return Err(format!("the command '{name}' is not supported"));
            }
        })
    }
}
