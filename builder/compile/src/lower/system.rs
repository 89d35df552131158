//! Accounts, packages and services. Their names become arguments of the system's tools, so each is checked.

use super::statement::host_path;
use super::{Lowering, Merged, Statement, Subject};
use imprint_data::diagnostic::{Diagnostic, Span};
use imprint_data::typed::{Data, Spanned};
use imprint_format::HostPath;
use imprint_format::action::{Group, Package, Service, User};
use imprint_site::declare::{self, File, ServiceState};

const UNIT_TYPES: [&str; 8] = [
    "service",
    "socket",
    "timer",
    "path",
    "mount",
    "automount",
    "target",
    "swap",
];

fn check_name(what: &str, name: &str, also_allowed: &str, span: &Span) -> Result<(), Diagnostic> {
    let allowed =
        |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c) || also_allowed.contains(c);
    if name.is_empty()
        || name.len() > 255
        || name.starts_with(['-', '.'])
        || !name.chars().all(allowed)
    {
        return Err(Diagnostic::error(format!("{name:?} is not a valid {what}")).at(span));
    }
    Ok(())
}

pub(crate) fn check_account_name(name: &str, span: &Span) -> Result<(), Diagnostic> {
    check_name("user or group name", name, "$@", span)
}

pub(super) fn package(
    name: &str,
    declared: &declare::Package,
    span: &Span,
) -> Result<Package, Diagnostic> {
    // apt takes a `-` at the end as a wish to remove the package.
    check_name("package name", name, "+:", span).and_then(|()| match name.ends_with('-') {
        true => Err(Diagnostic::error(format!("{name:?} is not a valid package name")).at(span)),
        false => Ok(()),
    })?;
    let absent = declared.absent == Some(true);
    let version = declared.version.clone().filter(|_| !absent);
    version
        .iter()
        .try_for_each(|version| check_name("version", version, "+:~^", span))?;
    Ok(Package {
        name: name.to_owned(),
        version,
        absent,
    })
}

/// Paths that stand for all below them.
pub(super) fn watched(paths: &[Spanned<String>]) -> Result<Vec<HostPath>, Diagnostic> {
    let parse = |path: &Spanned<String>| match path.contains('*') {
        true => Err(Diagnostic::error("a watched path cannot be a glob")
            .at(&path.span)
            .help("a folder stands for all that is below it")),
        false => host_path(path, &path.span),
    };
    paths
        .iter()
        .map(parse)
        .collect::<Result<Vec<_>, _>>()
        .map(distinct)
}

fn distinct<T: std::hash::Hash + Eq>(items: Vec<T>) -> Vec<T> {
    indexmap::IndexSet::<T>::from_iter(items)
        .into_iter()
        .collect()
}

impl Lowering<'_> {
    pub(super) fn packages(&mut self) -> Vec<Package> {
        self.lower_each(
            |declared| &declared.packages,
            |_, it| package(&it.last.name, &it.body, &it.last.span),
        )
    }

    pub(super) fn groups(&mut self) -> Vec<Group> {
        self.lower_each(
            |declared| &declared.groups,
            |_, it| {
                check_account_name(&it.last.name, &it.last.span)?;
                let declare::Group {
                    gid,
                    system,
                    absent,
                } = it.body;
                Ok(Group {
                    name: it.last.name.to_string(),
                    absent: absent == Some(true),
                    gid,
                    system: system == Some(true),
                })
            },
        )
    }

    pub(super) fn users(&mut self) -> Vec<User> {
        self.lower_each(|declared| &declared.users, Self::user)
    }

    fn user(&mut self, merged: Merged<declare::User>) -> Result<User, Diagnostic> {
        let (name, span, user) = (merged.last.name.to_string(), &merged.last.span, merged.body);
        for name in [&name]
            .into_iter()
            .chain(&user.group)
            .chain(user.groups.0.iter().flatten())
        {
            check_account_name(name, span)?;
        }
        if user.absent == Some(true) {
            return match name == "root" {
                true => Err(Diagnostic::error("root cannot be removed").at(span)),
                false => Ok(User {
                    name,
                    absent: true,
                    ..User::default()
                }),
            };
        }
        let ssh_keys = user
            .ssh_keys
            .0
            .map(|keys| distinct(keys.iter().map(|key| key.trim().to_owned()).collect()));
        let fields = user
            .comment
            .iter()
            .chain(user.home.as_deref())
            .chain(user.shell.as_deref());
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
            uid: user.uid,
            group: user.group,
            groups: user.groups.0.map(distinct),
            comment: user.comment,
            home: path(user.home)?,
            shell: path(user.shell)?,
            password: user.password.map(|hash| self.password(&hash)).transpose()?,
            ssh_keys,
            system: user.system == Some(true),
        })
    }

    /// Plain text in /etc/shadow would both leak and lock the account.
    fn password(&mut self, hash: &Data) -> Result<String, Diagnostic> {
        let text = self
            .renderer
            .revealer
            .text(&hash.value, &mut self.consulted.secrets)?
            .trim()
            .to_owned();
        let is_placeholder = hash.value.contains_secret() && !self.renderer.revealer.has_key();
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

    /// Adds the unit files and init scripts to `statements`.
    pub(super) fn services(&mut self, statements: &mut Vec<Statement>) -> Vec<Service> {
        self.lower_each(
            |declared| &declared.services,
            |_, it| {
                let (name, service) = (&it.last.name, &it.body);
                check_name("service name", name, ":@\\", &it.last.span)?;
                let mut restart = watched(&service.restart)?;
                let typed = name
                    .rsplit_once('.')
                    .is_some_and(|(_, ending)| UNIT_TYPES.contains(&ending));
                let file = |source: &Spanned<String>| {
                    File {
                        source: Some(source.clone()),
                        ..File::default()
                    }
                    .into()
                };
                let unit = service.unit.as_ref().map(|source| {
                    (
                        format!(
                            "/etc/systemd/system/{name}{}",
                            if typed { "" } else { ".service" }
                        ),
                        Subject::File(file(source)),
                    )
                });
                let init = service.init.as_ref().map(|source| {
                    (
                        format!("/etc/init.d/{name}"),
                        Subject::Program(file(source)),
                    )
                });
                for (path, subject) in unit.into_iter().chain(init) {
                    let statement = Statement::new(&it.layer, &it.last, &path, subject)?;
                    restart.push(statement.path.clone());
                    statements.push(statement);
                }
                let running = service.state != Some(ServiceState::Stopped);
                let enabled = service.enabled.unwrap_or(running);
                Ok(Service {
                    name: name.to_string(),
                    layer: it.layer.name.clone(),
                    running,
                    enabled,
                    reload: watched(&service.reload)?,
                    restart,
                })
            },
        )
    }
}
