//! Services, with their unit files and init scripts.

use super::Lowering;
use super::Merged;
use crate::arguments::{check_name, watched};
use crate::render::{PathKind, Statement};
use imprint_data::diagnostic::Diagnostic;
use imprint_format::action::Service;
use imprint_site::declare::{self, SectionOf};
use imprint_site::declare::{File, ServiceState};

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

impl Lowering<'_> {
    /// Also adds the unit files and init scripts to `statements`.
    pub(super) fn services(
        &mut self,
        section: SectionOf<declare::Service>,
        statements: &mut Vec<Statement>,
    ) -> Vec<Service> {
        self.lower_each(section, |_, it| service(it, statements))
    }
}

fn service(
    merged: Merged<declare::Service>,
    statements: &mut Vec<Statement>,
) -> Result<Service, Diagnostic> {
    let declare::Service {
        state,
        enabled,
        reload,
        restart,
        unit,
        init,
    } = merged.body;
    let name = &merged.last.name;
    check_name("service name", name, ":@\\", &merged.last.span)?;
    let mut restart = watched(&restart)?;
    let has_unit_type = name
        .rsplit_once('.')
        .is_some_and(|(_, ending)| UNIT_TYPES.contains(&ending));
    let ending = if has_unit_type { "" } else { ".service" };
    let unit = unit.map(|source| {
        (
            format!("/etc/systemd/system/{name}{ending}"),
            PathKind::File(File::from_source(source).into()),
        )
    });
    let init = init.map(|source| {
        (
            format!("/etc/init.d/{name}"),
            PathKind::Program(File::from_source(source).into()),
        )
    });
    for (path, subject) in unit.into_iter().chain(init) {
        let statement = Statement::new(&merged.layer, &merged.last, &path, subject)?;
        restart.push(statement.path.clone());
        statements.push(statement);
    }
    let running = state != Some(ServiceState::Stopped);
    Ok(Service {
        name: name.to_string(),
        layer: merged.layer.name.clone(),
        running,
        enabled: enabled.unwrap_or(running),
        reload: watched(&reload)?,
        restart,
    })
}
