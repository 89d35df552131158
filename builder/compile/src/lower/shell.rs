//! Puts values into a shell command without their ever being parsed as shell.
//!
//! Each value goes into an environment variable, and the command gets only a reference to it,
//! quoted to suit the place. If the reading of quotes here is ever wrong, a value may be split or
//! left unexpanded, but it is still not run.

use imprint_format::action::Command;

/// What `{}` stands for in a validator.
const FILE_VARIABLE: &str = "IMPRINT_FILE";

#[derive(Clone, PartialEq)]
enum Within {
    Single,
    Double,
    Parentheses,
    Backticks,
    Arithmetic,
    Comment,
    Document { end: String, literal: bool },
}

#[derive(Default)]
pub(crate) struct CommandBuilder {
    command: Command,
    within: Vec<Within>,
    /// Here-documents that start on the next line.
    announced: Vec<Within>,
    escaping: bool,
}

impl CommandBuilder {
    pub(crate) fn text(&mut self, text: &str) {
        let mut rest = text;
        while let Some(character) = rest.chars().next() {
            let length = self.read(character, rest).max(character.len_utf8());
            let (read, after) = rest.split_at_checked(length).unwrap_or((rest, ""));
            self.command.shell.push_str(read);
            rest = after;
        }
    }

    /// Adds text in which each `{}` stands for the staged file.
    pub(crate) fn validator_text(&mut self, text: &str) -> Result<(), &'static str> {
        for (position, between) in text.split("{}").enumerate() {
            if position > 0 {
                self.refer_to(FILE_VARIABLE)?;
            }
            self.text(between);
        }
        Ok(())
    }

    pub(crate) fn value(&mut self, value: String) -> Result<(), &'static str> {
        if value.contains('\0') {
            return Err("a value with a NUL cannot be passed to a command");
        }
        // bash would evaluate anything else there as an expression, which can run commands.
        if self.within.contains(&Within::Arithmetic) && value.parse::<i64>().is_err() {
            return Err("only an integer can stand within `$((...))`");
        }
        let variable = format!("IMPRINT_VALUE_{}", self.command.env.len() + 1);
        self.refer_to(&variable)?;
        self.command.env.insert(variable, value);
        Ok(())
    }

    pub(crate) fn finish(self) -> Command {
        self.command
    }

    fn refer_to(&mut self, variable: &str) -> Result<(), &'static str> {
        let (open, close) = match self.within.last() {
            Some(Within::Document { literal: true, .. }) => {
                return Err("a value cannot stand in a here-document whose end word is quoted");
            }
            Some(Within::Double | Within::Arithmetic | Within::Document { .. }) => ("", ""),
            Some(Within::Single) => ("'\"", "\"'"),
            _ => ("\"", "\""),
        };
        let escaped = if std::mem::take(&mut self.escaping) {
            "\\"
        } else {
            ""
        };
        self.command
            .shell
            .push_str(&format!("{escaped}{open}${{{variable}}}{close}"));
        Ok(())
    }

    /// Follows the quoting, and returns how many bytes of `rest` belong together.
    fn read(&mut self, character: char, rest: &str) -> usize {
        if std::mem::take(&mut self.escaping) {
            return 1;
        }
        let so_far = &self.command.shell;
        let line = || {
            so_far
                .rsplit('\n')
                .next()
                .unwrap_or_default()
                .trim_start_matches('\t')
        };
        let starts_word = so_far
            .chars()
            .next_back()
            .is_none_or(|last| last.is_whitespace() || ";&|(".contains(last));
        match (self.within.last(), character) {
            (Some(Within::Document { end, .. }), '\n') if line() == end => self.leave_at_line_end(),
            (Some(Within::Comment), '\n') => self.leave_at_line_end(),
            (Some(Within::Single), '\'')
            | (Some(Within::Double), '"')
            | (Some(Within::Backticks), '`') => self.leave(1),
            (
                Some(Within::Single | Within::Comment | Within::Document { literal: true, .. }),
                _,
            ) => 1,
            (Some(Within::Arithmetic), ')') if rest.starts_with("))") => self.leave(2),
            (Some(Within::Parentheses), ')') => self.leave(1),
            (_, '\\') => {
                self.escaping = true;
                1
            }
            (_, '$') if rest.starts_with("$((") => self.enter(Within::Arithmetic, 3),
            (_, '$') if rest.starts_with("$(") => self.enter(Within::Parentheses, 2),
            (_, '`') => self.enter(Within::Backticks, 1),
            (Some(Within::Double | Within::Document { .. }), _) => 1,
            (_, '(') => self.enter(Within::Parentheses, 1),
            _ if self.within.contains(&Within::Arithmetic) => 1,
            (_, '\'') => self.enter(Within::Single, 1),
            (_, '"') => self.enter(Within::Double, 1),
            (_, '#') if starts_word => self.enter(Within::Comment, 1),
            (_, '<') if rest.starts_with("<<<") => 3,
            (_, '<') if rest.starts_with("<<") => self.announce_document(rest),
            (_, '\n') => self.end_line(),
            _ => 1,
        }
    }

    fn enter(&mut self, within: Within, length: usize) -> usize {
        self.within.push(within);
        length
    }

    fn leave(&mut self, length: usize) -> usize {
        self.within.pop();
        length
    }

    fn leave_at_line_end(&mut self) -> usize {
        self.within.pop();
        self.end_line()
    }

    fn end_line(&mut self) -> usize {
        if !self.announced.is_empty() {
            self.within.push(self.announced.remove(0));
        }
        1
    }

    fn announce_document(&mut self, rest: &str) -> usize {
        let word = rest.trim_start_matches(['<', '-', ' ', '\t']);
        let length = word
            .find(|c: char| c.is_whitespace() || ";&|<>)".contains(c))
            .unwrap_or(word.len());
        let end = word[..length].replace(['\'', '"', '\\'], "");
        self.announced.push(Within::Document {
            literal: end.len() < length,
            end,
        });
        rest.len() - word.len() + length
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a  b'\"; echo hacked $(echo x) `echo y` * \\";

    /// Runs `script`, with each `@` standing for the hostile value.
    fn output(script: &str) -> Result<String, &'static str> {
        let mut builder = CommandBuilder::default();
        for (position, text) in script.split('@').enumerate() {
            if position > 0 {
                builder.value(HOSTILE.into())?;
            }
            builder.text(text);
        }
        let command = builder.finish();
        let run = std::process::Command::new("sh")
            .arg("-c")
            .arg(&command.shell)
            .envs(&command.env)
            .output()
            .unwrap();
        Ok(String::from_utf8(run.stdout).unwrap().replace(HOSTILE, "@"))
    }

    #[test]
    fn a_value_is_one_word_in_any_quoting() {
        for (script, expected) in [
            ("printf '[%s]' @ x@y", "[@][x@y]"),
            (
                "printf '[%s]' \"it's @\" 'say \"@\"'",
                "[it's @][say \"@\"]",
            ),
            ("printf '[%s]' \"$(printf '%s' @ '@')\" @", "[@@][@]"),
            ("# it's a comment\nprintf '[%s]' \\' @", "['][@]"),
            ("cat <<END\nit's @\nEND\nprintf '[%s]' @", "it's @\n[@]"),
            ("printf '[%s]' $(((1 << 2) + 1)) @", "[5][@]"),
        ] {
            assert_eq!(output(script).as_deref(), Ok(expected), "{script}");
        }
    }

    #[test]
    fn places_that_cannot_take_a_value_are_refused() {
        assert!(output("echo $((@ + 1))").is_err());
        assert!(output("cat <<'END'\n@\nEND").is_err());
    }
}
