//! Packages.

use super::Lowering;
use crate::arguments::check_name;
use imprint_data::diagnostic::{Diagnostic, Span};
use imprint_data::typed::Spanned;
use imprint_format::action::Package;
use imprint_site::declare::{self, SectionOf};

impl Lowering<'_> {
    pub(super) fn packages(&mut self, section: SectionOf<declare::Package>) -> Vec<Package> {
        self.lower_each(section, |lowering, it| {
            lowering.package(&it.last.name, &it.body, &it.last.span)
        })
    }

    /// Lowers one package, and notes for the lock where it is declared.
    pub(super) fn package(
        &mut self,
        name: &str,
        declared: &declare::Package,
        span: &Span,
    ) -> Result<Package, Diagnostic> {
        let package = package(name, declared, span)?;
        self.for_lock.packages.push(Spanned {
            value: package.clone(),
            span: span.clone(),
        });
        Ok(package)
    }
}

fn package(name: &str, declared: &declare::Package, span: &Span) -> Result<Package, Diagnostic> {
    let declare::Package {
        version,
        absent,
        rollback,
    } = declared;
    check_name("package name", name, "+:", span)?;
    // apt reads a `-` at the end as an order to remove the package.
    if name.ends_with('-') {
        return Err(Diagnostic::error(format!("{name:?} is not a valid package name")).at(span));
    }
    let absent = *absent == Some(true);
    let version = version.clone().filter(|_| !absent);
    if let Some(version) = &version {
        check_version(version, span)?;
    }
    Ok(Package {
        name: name.to_owned(),
        version,
        absent,
        never_lowered: *rollback == Some(false),
    })
}

/// A version is `[EPOCH:]VERSION[-REVISION]`, and starts with a digit.
fn check_version(version: &str, span: &Span) -> Result<(), Diagnostic> {
    check_name("version", version, "+:~^", span)?;
    let (epoch, rest) = version.split_once(':').unwrap_or(("0", version));
    let is_valid = epoch.parse::<u32>().is_ok()
        && rest.starts_with(|it: char| it.is_ascii_digit())
        && !rest.ends_with(['-', '.'])
        && !rest.contains(':')
        && !rest.ends_with(".x");
    if is_valid {
        return Ok(());
    }
    Err(Diagnostic::error(format!("{version:?} is not a package version"))
        .at(span)
        .note("state an exact one, such as \"1.22.1\", or leave `version` out; `imprint lock --update` follows the newest"))
}
