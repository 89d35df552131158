//! Groups and users.

use super::Lowering;
use super::Merged;
use crate::arguments::{check_account_name, distinct, host_path};
use imprint_data::diagnostic::Diagnostic;
use imprint_data::typed::{Data, Spanned};
use imprint_format::action::{Group, User};
use imprint_site::declare::{self, SectionOf};

impl Lowering<'_> {
    pub(super) fn groups(&mut self, section: SectionOf<declare::Group>) -> Vec<Group> {
        self.lower_each(section, |_, it| {
            let declare::Group {
                gid,
                system,
                absent,
            } = it.body;
            check_account_name(&it.last.name, &it.last.span)?;
            Ok(Group {
                name: it.last.name.to_string(),
                absent: absent == Some(true),
                gid,
                system: system == Some(true),
            })
        })
    }

    pub(super) fn users(&mut self, section: SectionOf<declare::User>) -> Vec<User> {
        self.lower_each(section, Self::user)
    }

    fn user(&mut self, merged: Merged<declare::User>) -> Result<User, Diagnostic> {
        let declare::User {
            uid,
            group,
            groups,
            comment,
            home,
            shell,
            password,
            ssh_keys,
            system,
            absent,
        } = merged.body;
        let name = merged.last.name.to_string();
        let span = &merged.last.span;
        for name in [&name]
            .into_iter()
            .chain(&group)
            .chain(groups.0.iter().flatten())
        {
            check_account_name(name, span)?;
        }
        if absent == Some(true) {
            if name == "root" {
                return Err(Diagnostic::error("root cannot be removed").at(span));
            }
            return Ok(User {
                name,
                absent: true,
                uid: None,
                group: None,
                groups: None,
                comment: None,
                home: None,
                shell: None,
                password: None,
                ssh_keys: None,
                system: false,
            });
        }
        let ssh_keys = ssh_keys
            .0
            .map(|keys| distinct(keys.iter().map(|key| key.trim().to_owned()).collect()));
        let fields = comment
            .iter()
            .chain(home.as_deref())
            .chain(shell.as_deref());
        if fields.clone().any(|it| it.contains(':'))
            || fields
                .chain(ssh_keys.iter().flatten())
                .any(|it| it.contains(char::is_control))
        {
            return Err(Diagnostic::error(
                "a user's fields cannot hold a line break, nor its comment, home or shell a colon",
            )
            .at(span));
        }
        let path = |text: Option<Spanned<String>>| {
            text.map(|text| host_path(&text, &text.span)).transpose()
        };
        Ok(User {
            name,
            absent: false,
            uid,
            group,
            groups: groups.0.map(distinct),
            comment,
            home: path(home)?,
            shell: path(shell)?,
            password: password.map(|hash| self.password(&hash)).transpose()?,
            ssh_keys,
            system: system == Some(true),
        })
    }

    /// Checks that the password is a hash. Plain text in /etc/shadow would both leak and lock the
    /// account.
    fn password(&mut self, hash: &Data) -> Result<String, Diagnostic> {
        let text = self
            .renderer
            .secret_mode
            .text(&hash.value, &mut self.dependencies.secrets)?
            .trim()
            .to_owned();
        let is_placeholder = hash.value.contains_secret() && !self.renderer.secret_mode.has_key();
        if is_placeholder
            || (text.starts_with(['$', '!', '*'])
                && !text.contains(|c: char| c == ':' || c.is_whitespace()))
        {
            return Ok(text);
        }
        Err(Diagnostic::error("`password` must be a hash")
            .in_file(hash.span.place())
            .help("make one with `openssl passwd -6`, or write \"!\" to lock the account"))
    }
}
