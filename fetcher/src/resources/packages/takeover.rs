//! Files that one package has taken over from another, as Debian's `Replaces` allows.
//!
//! They go when the taker goes, so the package that had them has to be installed again.

use super::survey::Survey;
use super::transaction;
use crate::state::fault::Fault;
use crate::state::packages::{Change, PackageVersion};
use crate::state::{StateFile, history};

/// The packages that may lack files once `changes` have removed or lowered their takers.
pub fn victims(survey: &Survey, changes: &[Change]) -> Result<Vec<PackageVersion>, Fault> {
    let takers = changes
        .iter()
        .filter(|it| survey.installed.version(&it.key).is_some());
    let takers = Vec::from_iter(takers.map(|it| it.key.as_str()));
    let mut remaining = Vec::from_iter(changes.iter().filter_map(|it| it.to.as_ref()));
    let unchanged = survey
        .installed
        .iter()
        .filter(|(key, _)| changes.iter().all(|it| it.key != *key));
    remaining.extend(unchanged.map(|(_, entry)| &entry.id));
    survey
        .manager
        .replaced_by(survey.machine, &takers, &remaining)
}

/// After `changes` were made, gets the archives that undoing them would need besides their own.
pub fn keep_archives(survey: &Survey, changes: &[Change]) -> Result<(), Fault> {
    let victims = victims(survey, changes)?;
    survey.lock.download(
        survey.download,
        survey.archives(),
        &Vec::from_iter(&victims),
    )?;
    transaction::keep_from_repositories(survey, victims.iter())
}

pub fn give_back(
    survey: &Survey,
    state: &mut StateFile,
    victims: &[PackageVersion],
) -> Result<(), Fault> {
    for id in victims {
        if survey.archives().has(id) {
            survey
                .manager
                .reinstall(survey.machine, &survey.archives().path(id))?;
            survey.manager.finish(survey.machine, state)?;
        } else {
            let message = format!(
                "the package {} may lack files that another had taken over; reinstall it",
                id.name
            );
            history::notice(survey.machine, state.current, &message);
        }
    }
    Ok(())
}
