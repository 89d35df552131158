//! Services, with their unit files and init scripts.

use super::Lowering;
use super::Merged;
use crate::arguments::{check_name, watched};
use crate::render::{PathKind, Statement};
use imprint_data::diagnostic::Diagnostic;
use imprint_format::action::Service;
use imprint_format::due::units;
use imprint_site::declare::{self, SectionOf};
use imprint_site::declare::{File, ServiceState};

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
        restart_on_upgrade,
        unit,
        init,
    } = merged.body;
    let name = &merged.last.name;
    check_name("service name", name, ":@\\", &merged.last.span)?;
    let mut restart = watched(&restart)?;

    let unit = unit.map(|source| {
        (
            format!("/etc/systemd/system/{}", units::unit_name(name)),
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
        // Version 0.1.0 of `fetch` restarts a service only for the paths that it watches.
        if !units::is_unsafe_to_restart(name) {
            restart.push(statement.path.clone());
        }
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
        keeps_old_libraries: restart_on_upgrade == Some(false),
    })
}
