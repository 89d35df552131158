//! /etc/imprint/environment, which gives scheduled runs their proxies and CA store.

use crate::os::machine::{Machine, Mode};
use crate::os::process::Program;
use imprint_http::{PROXY_VARIABLES, Proxies};
use std::collections::BTreeMap;

const CA_VARIABLE: &str = "SSL_CERT_FILE";
/// In seconds.
const SHELL_TIMEOUT: u64 = 5;

/// The file's text at some moment. One that is missing or cannot be read sets nothing.
#[derive(PartialEq)]
pub struct EnvironmentFile(String);

/// What the file sets.
pub struct Variables(BTreeMap<String, String>);

impl EnvironmentFile {
    pub fn read(machine: &Machine) -> Self {
        let text = machine.read_text(&machine.settings_path("environment"));
        Self(text.ok().flatten().unwrap_or_default())
    }

    /// Reads it as the schedule does: systemd parses it, and a cron job has the shell run it.
    pub fn variables(&self, machine: &Machine) -> Variables {
        let uses_cron = machine.mode == Mode::Live && !machine.has("/run/systemd/system");
        let by_shell = uses_cron.then(|| run_in_shell(machine, &self.0)).flatten();
        Variables(by_shell.unwrap_or_else(|| parse_as_systemd(&self.0)))
    }
}

impl Variables {
    pub fn proxies(&self) -> Proxies {
        Proxies::from_lookup(|name| self.0.get(name).map(Into::into))
    }

    pub fn ca_file(&self) -> Option<&String> {
        self.0.get(CA_VARIABLE).filter(|path| !path.is_empty())
    }
}

fn run_in_shell(machine: &Machine, text: &str) -> Option<BTreeMap<String, String>> {
    let names = || PROXY_VARIABLES.into_iter().chain([CA_VARIABLE]);
    let values: String = names().map(|name| format!(" \"${name}\"")).collect();
    let script = format!("eval \"$(cat)\" >/dev/null; printf '%s\\0'{values}");
    let shell = Program::outside(machine, "/bin/sh", &["-c", &script]).env(CA_VARIABLE, "");
    let printed = shell
        .input(text)
        .timeout(SHELL_TIMEOUT)
        .query()
        .ok()?
        .output;
    let values = printed.split('\0').map(str::to_owned);
    Some(names().map(str::to_owned).zip(values).collect())
}

/// By the rules for `EnvironmentFile=` in systemd.exec(5). Nothing is expanded, and `export a=b`
/// does not set `a`.
fn parse_as_systemd(text: &str) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    let mut rest = text.trim_start();
    while let Some(line) = rest.lines().next() {
        let mut after = rest[line.len()..].chars();
        if let Some((name, _)) = line.split_once('=')
            && !name.starts_with(['#', ';'])
        {
            after = rest[name.len() + 1..].chars();
            variables.insert(name.trim_end().to_owned(), take_value(&mut after));
        }
        rest = after.as_str().trim_start();
    }
    variables
}

/// Quotes count only at the start of a value, or straight after other quotes.
fn take_value(text: &mut std::str::Chars) -> String {
    let mut value = String::new();
    let mut bare = String::new();
    while let Some(character) = text.next() {
        match character {
            '\n' | '\r' => break,
            ' ' | '\t' if bare.is_empty() => {}
            '\'' if bare.is_empty() => value.extend(text.take_while(|it| *it != '\'')),
            '"' if bare.is_empty() => take_double_quoted(text, &mut value),
            '\\' => bare.extend(text.next().filter(|it| *it != '\n')),
            _ => bare.push(character),
        }
    }
    value + bare.trim_end()
}

fn take_double_quoted(text: &mut std::str::Chars, value: &mut String) {
    while let Some(character) = text.next().filter(|it| *it != '"') {
        if character != '\\' {
            value.push(character);
            continue;
        }
        match text.next() {
            None | Some('\n') => {}
            Some(escaped @ ('"' | '\\' | '`' | '$')) => value.push(escaped),
            Some(other) => value.extend(['\\', other]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn systemd_reads_quotes_and_escapes_and_expands_nothing() {
        for (text, expected) in [
            ("a=1\na=2", Some("2")),
            ("  a = x y \r\nb=1", Some("x y")),
            ("a=", Some("")),
            ("a=$b # c", Some("$b # c")),
            ("a='x\\\ny' \"z\"", Some("x\\\nyz")),
            ("a=\"\\$ \\q \\\" \\\nx\"", Some("$ \\q \" x")),
            ("a=x,\\\ny\\=\"z\"", Some("x,y=\"z\"")),
            ("#a=1\n;a=2\na\n", None),
            ("# it's=\"\na=é", Some("é")),
            ("export a=1", None),
            ("b='\na=1\n'", None),
        ] {
            let variables = parse_as_systemd(text);
            assert_eq!(variables.get("a").map(String::as_str), expected, "{text}");
        }
    }

    #[test]
    fn the_shell_expands_and_exports() {
        let machine = Machine::open(&std::env::temp_dir(), Mode::Outside).unwrap();
        let text = "export http_proxy=p:1 # ours\necho noise\nhttps_proxy=$http_proxy";
        let variables = run_in_shell(&machine, text).unwrap();
        assert_eq!(variables["https_proxy"], "p:1");
        assert_eq!(variables["no_proxy"], "");
    }
}
