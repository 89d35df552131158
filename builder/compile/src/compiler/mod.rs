//! Compiles a fleet into sealed bundles, leaving out the hosts whose inputs have not changed.

mod archives;
mod carry;
mod deliver;
mod pools;

pub use archives::{ArchiveSources, Pieces, open_catalogue};
pub(crate) use deliver::ReadObject;
pub use deliver::open_pack;

use crate::assemble::{Assembler, Host, PeerWait, environment_of};
use crate::check::check_shared;
use crate::lock::SiteLock;
use crate::logins::KeyFiles;
use crate::progress::each_host;
use crate::record::{HostRecord, catalogues_of, framing_for};
use crate::render::{Dependencies, SecretMode};
use crate::reuse::Fingerprinter;
use deliver::PackWriter;
use imprint_data::diagnostic::{Diagnostic, Diagnostics};
use imprint_data::memo::Memo;
use imprint_format::action::{Peer, Wait};
use imprint_format::bundle::{self, Bundle, Deliveries, Delivery, OpenBundle};
use imprint_format::checkin::{CheckinReader, MANY_STEPS};
use imprint_format::pack::Pack;
use imprint_format::seal::{HostKey, Sealer};
use imprint_format::{Link, Object, PackId};
use imprint_site::Site;
use imprint_site::secret::Vault;
use imprint_site::select::ScopeRecord;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Reads the objects of the release before, and takes those of the new one.
pub trait Objects: Sync {
    fn read(&self, link: &Link) -> anyhow::Result<Object>;
    fn write(&self, object: Object) -> anyhow::Result<()>;
}

/// What one build needs besides the site: keys, the previous release and somewhere to write.
pub struct Job<'a> {
    pub sealer: &'a Sealer,
    pub vault: Arc<Vault>,
    pub previous: &'a BTreeMap<String, HostRecord>,
    pub epochs: &'a BTreeMap<String, u32>,
    pub objects: &'a dyn Objects,
    /// Without them, bundles get no catalogues, and are not fit to publish.
    pub archives: Option<&'a dyn ArchiveSources>,
    /// Carries broken hosts and environments over from `previous`.
    pub keep_going: bool,
    /// Compiles and writes everything, changed or not.
    pub full: bool,
}

/// The result of a build.
pub struct Compiled {
    /// Sorted by name. If `problems` has errors, they are fit to publish only with `keep_going`.
    pub records: Vec<HostRecord>,
    pub problems: Diagnostics,
}

/// Compiles each host whose inputs have changed. Errors in the site are in the result, and only an
/// incomplete checkout or a failure to write is an `Err`.
pub fn compile_fleet(site: &Arc<Site>, job: &Job<'_>) -> anyhow::Result<Compiled> {
    // Not even `keep_going` builds from an incomplete checkout, where a sound host may lack files.
    let (checkout, _) = rayon::join(|| site.checkout.problems(), crate::reuse::builder_digest);
    checkout.clone().into_result(())?;
    let assembler = Assembler::new(site, SecretMode::Decrypt(job.vault.clone()));
    let mut problems = check_shared(&assembler);
    let compiler = Compiler {
        job,
        assembler: &assembler,
        fingerprinter: Fingerprinter::new(&assembler),
        writer: PackWriter::new(job),
        unreadable: site.unreadable_environments(),
        peers: Memo::default(),
        pool_lists: pools::PoolLists::new(job),
    };
    let earlier = job
        .previous
        .values()
        .filter(|it| it.epoch == job.epoch(&it.name));
    let removed = earlier.filter(|it| {
        site.hosts()
            .binary_search_by(|host| (**host).cmp(&it.name))
            .is_err()
    });
    let (emptied, unmanaged): (Vec<_>, Vec<_>) = removed.partition(|it| site.manages(&it.name));
    let mut hosts = site.hosts().to_vec();
    hosts.extend(emptied.iter().map(|it| it.name.as_str().into()));
    hosts.sort();
    let (mut records, of_hosts) = each_host("compiling", &hosts, |host| compiler.record(host));
    problems.append(of_hosts);
    if let Some(failure) = compiler.writer.write_failure.into_inner() {
        return Err(failure);
    }
    // An error in the site may be why a host is missing, so no host leaves the fleet until it is
    // fixed.
    if job.keep_going && site.errors_may_hide_hosts() {
        records.extend(unmanaged.into_iter().cloned());
        records.sort_by(|one, other| one.name.cmp(&other.name));
    }
    Ok(Compiled { records, problems })
}

impl Job<'_> {
    fn epoch(&self, host: &str) -> u32 {
        self.epochs.get(host).copied().unwrap_or(0)
    }

    fn old_pack(&self, id: PackId, delivery: &Delivery) -> Option<Pack> {
        open_pack(
            &|link| self.objects.read(link),
            self.sealer.fleet(),
            id,
            delivery,
        )
        .ok()
    }

    fn host_key(&self, host: &str) -> HostKey {
        self.sealer.host_key(host, self.epoch(host))
    }
}

struct Compiler<'a> {
    job: &'a Job<'a>,
    assembler: &'a Assembler,
    fingerprinter: Fingerprinter<'a>,
    writer: PackWriter<'a>,
    unreadable: Vec<Arc<str>>,
    peers: Memo<Arc<str>, Option<Arc<PeerView>>>,
    pool_lists: pools::PoolLists<'a>,
}

/// What a waiting host must know about the host that it waits for.
struct PeerView {
    checkin: CheckinReader,
    scopes: Vec<bundle::Scope>,
}

impl Compiler<'_> {
    fn record(&self, name: &Arc<str>) -> (Option<HostRecord>, Diagnostics) {
        // A bundle for an earlier epoch would open with the revoked key.
        let previous = self
            .job
            .previous
            .get(&**name)
            .filter(|record| record.epoch == self.job.epoch(name));
        let classified = self.assembler.site().classify(name);
        let plan = self.assembler.maintenance(&classified);
        let mut fingerprint = self.fingerprinter.host(&classified);
        if plan.is_ok_and(|plan| !plan.members.is_empty()) {
            fingerprint = fingerprint.map(|host| self.pool_lists.fingerprint(host));
        }
        let inputs = |asked| self.fingerprinter.inputs(fingerprint?, asked);
        if let Some(record) = previous.filter(|_| !self.job.full)
            && record
                .inputs
                .as_ref()
                .is_some_and(|old| inputs(old.asked.clone()).as_ref() == Some(old))
        {
            return (
                Some(record.clone()),
                classified.problems.clone().for_host(name),
            );
        }
        let was_in = |name: &&Arc<str>| {
            previous
                .iter()
                .flat_map(|record| &record.scopes)
                .any(|scope| *scope.environment == ***name)
        };
        let unreadable: Vec<_> = self.unreadable.iter().filter(was_in).cloned().collect();
        let host = self.assembler.host(classified, &unreadable);
        let mut problems = host.problems.clone();
        let publishable =
            !host.scopes.is_empty() && (host.broken.is_empty() || self.job.keep_going);
        let record = publishable
            .then(|| self.seal_bundle(&host, previous))
            .transpose()
            .unwrap_or_else(|problem| {
                problems.push_for(name, problem);
                None
            });
        let Some(mut record) = record.flatten() else {
            return (
                previous.map(|record| HostRecord {
                    inputs: None,
                    ..record.clone()
                }),
                problems,
            );
        };
        let mut dependencies = Dependencies::default();
        host.scopes
            .iter()
            .for_each(|scope| dependencies.add(&scope.dependencies));
        if host.broken.is_empty() && !host.scopes.iter().any(|scope| scope.depends_on_fleet) {
            record.inputs = inputs(dependencies.role_queries.into_iter().collect());
        }
        (Some(record), problems)
    }

    /// Seals the host's bundle. Returns `None` if its broken environments cannot be carried over
    /// beside the others.
    fn seal_bundle(
        &self,
        host: &Host,
        previous: Option<&HostRecord>,
    ) -> Result<Option<HostRecord>, Diagnostic> {
        let name = &host.classified.identity.name;
        let fleet = self.job.sealer.fleet();
        let key = self.job.host_key(name);
        let opened = previous.and_then(|it| {
            it.open(self.job.sealer, self.job.objects.read(&it.bundle).ok()?)
                .ok()
        });
        let (mut bundle, mut deliveries) = self.bundle(host, &key, opened.as_ref())?;
        for (scope, assembled) in bundle.scopes.iter_mut().zip(&host.scopes) {
            let waits = assembled
                .waits
                .iter()
                .map(|(name, wait)| Ok((name.clone(), self.wait(wait, &scope.environment)?)));
            scope.waits = waits.collect::<Result<_, Diagnostic>>()?;
        }
        let mut key_files = KeyFiles::of(host);
        if previous.is_some() && !host.broken.is_empty() {
            let carried = opened.as_ref().and_then(|it| {
                carry::carry_over(
                    self.job,
                    host,
                    it,
                    &mut bundle,
                    &mut deliveries,
                    &mut key_files,
                )
            });
            let Some(()) = carried else { return Ok(None) };
        }
        let secrets = secret_places(host, previous);
        let urgent = previous.and_then(|it| it.urgent);
        let encoded = bundle.encode(&key).marked(urgent);
        let link =
            match previous.filter(|it| it.id == encoded.id && opened.is_some() && !self.job.full) {
                Some(unchanged) => unchanged.bundle,
                None => {
                    let object = encoded
                        .seal(fleet, &key, &deliveries, framing_for(&secrets))
                        .map_err(|why| Diagnostic::error(why.to_string()))?;
                    let link = object.link();
                    self.writer.write(object);
                    link
                }
            };
        let catalogues = catalogues_of(&bundle, &deliveries);
        let lock = self.assembler.lock().ok().flatten();
        Ok(Some(HostRecord {
            lock_updated: lock
                .filter(|_| !catalogues.is_empty())
                .map(SiteLock::updated),
            catalogues,
            name: name.to_string(),
            epoch: self.job.epoch(name),
            id: encoded.id,
            switch_in_window: bundle.switches_in_window(),
            urgent,
            login: Some(key_files.give_login(&bundle.scopes)),
            bundle: link,
            output_key: bundle.settings.checkin_output.then(|| key.output_key()),
            irreversible: bundle
                .scopes
                .iter()
                .flat_map(|scope| &scope.steps)
                .any(|step| step.irreversible),
            scopes: bundle
                .scopes
                .into_iter()
                .map(|it| ScopeRecord {
                    environment: it.environment,
                    roles: it.roles,
                })
                .collect(),
            secrets,
            former_secrets: Vec::new(),
            checkin: previous
                .map_or_else(|| CheckinReader::of(&key), |record| record.checkin.clone()),
            inputs: None,
        }))
    }

    fn bundle(
        &self,
        host: &Host,
        key: &HostKey,
        previous: Option<&OpenBundle>,
    ) -> Result<(Bundle, Deliveries), Diagnostic> {
        let host_packs = self.writer.host_packs(previous);
        let mut bundle = self
            .assembler
            .bundle(self.job.sealer.fleet(), host, &host_packs)?;
        self.pool_lists.add(host, &mut bundle, &host_packs)?;
        bundle
            .scopes
            .iter_mut()
            .for_each(|scope| scope.name_content(key));
        Ok((bundle, host_packs.into_deliveries()))
    }

    fn wait(&self, wait: &PeerWait, environment: &str) -> Result<Wait, Diagnostic> {
        let has_step = |scope: &bundle::Scope| {
            wait.step
                .as_ref()
                .is_none_or(|name| scope.steps.iter().any(|it| it.name == *name))
        };
        let peer = |host: &Arc<str>| {
            let view = self.peer(host)?;
            // On a shared host, the step may have moved to the common scope.
            let mut scopes = view
                .scopes
                .iter()
                .rev()
                .filter(|it| environment_of(it).is_none_or(|name| name == environment));
            let scope = scopes.find(|it| has_step(it))?;
            let position = scope
                .steps
                .iter()
                .position(|it| Some(&it.name) == wait.step.as_ref());
            Some(Peer {
                host: host.to_string(),
                checkin: view.checkin.clone(),
                content: scope.content?,
                position: position.filter(|_| scope.steps.len() > MANY_STEPS),
            })
        };
        let unknown = |host: &Arc<str>| {
            Diagnostic::error(format!("cannot wait for host {host}, since it has errors"))
        };
        let peers = wait
            .peers
            .iter()
            .map(|host| peer(host).ok_or_else(|| unknown(host)))
            .collect::<Result<_, _>>()?;
        Ok(Wait {
            step: wait.step.clone(),
            min: wait.min,
            peers,
            overdue: self
                .assembler
                .site()
                .settings
                .checkin
                .overdue
                .map(|it| it.seconds()),
        })
    }

    fn peer(&self, name: &Arc<str>) -> Option<Arc<PeerView>> {
        self.peers.get_or_race(name, || {
            let host = self
                .assembler
                .host(self.assembler.site().classify(name), &[]);
            let key = self.job.host_key(name);
            let bundle = host
                .broken
                .is_empty()
                .then(|| self.bundle(&host, &key, None).ok())
                .flatten();
            bundle.map(|(bundle, _)| {
                Arc::new(PeerView {
                    checkin: CheckinReader::of(&key),
                    scopes: bundle.scopes,
                })
            })
        })
    }
}

/// Where the secrets are that the host gets, counting those of environments that are carried over.
fn secret_places(host: &Host, previous: Option<&HostRecord>) -> Vec<String> {
    let scopes = host.scopes.iter();
    let compiled = scopes.flat_map(|scope| &scope.dependencies.secrets.places);
    let carried = previous.filter(|_| !host.broken.is_empty());
    let places: BTreeSet<&String> = compiled
        .chain(carried.into_iter().flat_map(|record| &record.secrets))
        .collect();
    places.into_iter().cloned().collect()
}
