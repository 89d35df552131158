//! Packages.

use super::Lowering;
use crate::arguments::check_name;
use imprint_data::diagnostic::{Diagnostic, Span};
use imprint_format::action::Package;
use imprint_site::declare::{self, SectionOf};

impl Lowering<'_> {
    pub(super) fn packages(&mut self, section: SectionOf<declare::Package>) -> Vec<Package> {
        self.lower_each(section, |_, it| {
            package(&it.last.name, &it.body, &it.last.span)
        })
    }
}

pub(super) fn package(
    name: &str,
    declared: &declare::Package,
    span: &Span,
) -> Result<Package, Diagnostic> {
    let declare::Package { version, absent } = declared;
    check_name("package name", name, "+:", span)?;
    // apt reads a `-` at the end as an order to remove the package.
    if name.ends_with('-') {
        return Err(Diagnostic::error(format!("{name:?} is not a valid package name")).at(span));
    }
    let absent = *absent == Some(true);
    let version = version.clone().filter(|_| !absent);
    if let Some(version) = &version {
        check_name("version", version, "+:~^", span)?;
    }
    Ok(Package {
        name: name.to_owned(),
        version,
        absent,
    })
}
