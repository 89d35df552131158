//! Replaying the disk operations of a run, with any that were not yet durable left out.
//!
//! A file's bytes last once it is synced, and a name once its folder is. Until then each file may
//! be empty, and each folder may have got any number of its changes, whatever the others have got.

use crate::support::*;
use imprint_tests::{Host, Run};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

#[derive(Clone, Default)]
struct Version {
    mode: u32,
    bytes: Vec<u8>,
    link: Option<String>,
    /// Of a folder: the objects that it names.
    names: Option<BTreeMap<String, usize>>,
}

/// Each object is its durable version, followed by those that came since. The first is the root.
#[derive(Clone, Default)]
struct Model {
    objects: Vec<Vec<Version>>,
    by_inode: HashMap<u64, usize>,
}

/// Every path of a tree, parents first, with its mode, bytes and link target. A folder has no bytes.
type Image = Vec<(String, u32, Option<Vec<u8>>, Option<String>)>;

impl Model {
    fn load(&mut self, path: &Path) -> usize {
        let metadata = path.symlink_metadata().unwrap();
        let id = self.objects.len();
        self.objects.push(Vec::new());
        self.by_inode.insert(metadata.ino(), id);
        let mut version = Version {
            mode: metadata.mode() & 0o7777,
            ..Version::default()
        };
        if metadata.is_dir() {
            let entries = path.read_dir().unwrap().map(Result::unwrap);
            version.names = Some(
                entries
                    .map(|it| (it.file_name().into_string().unwrap(), self.load(&it.path())))
                    .collect(),
            );
        } else if metadata.is_symlink() {
            version.link = path.read_link().unwrap().to_str().map(str::to_owned);
        } else {
            version.bytes = std::fs::read(path).unwrap();
        }
        self.objects[id].push(version);
        id
    }

    fn latest(&self, id: usize) -> &Version {
        self.objects[id].last().unwrap()
    }

    fn find(&self, path: &str) -> Option<usize> {
        path.split('/').skip(1).try_fold(0, |id, name| {
            self.latest(id).names.as_ref()?.get(name).copied()
        })
    }

    fn holds(&self, folder: usize, id: usize) -> bool {
        folder == id
            || self
                .latest(folder)
                .names
                .iter()
                .flat_map(BTreeMap::values)
                .any(|inner| self.holds(*inner, id))
    }

    fn change(&mut self, id: usize, change: impl FnOnce(&mut Version)) {
        let mut version = self.latest(id).clone();
        change(&mut version);
        self.objects[id].push(version);
    }

    /// Sets names of one folder, all at once.
    fn name(&mut self, names: &[(&str, Option<usize>)]) {
        let folder = self.find(names[0].0.rsplit_once('/').unwrap().0).unwrap();
        self.change(folder, |version| {
            let all = version.names.as_mut().unwrap();
            for (name, id) in names
                .iter()
                .map(|(path, id)| (path.rsplit('/').next().unwrap(), id))
            {
                all.remove(name);
                all.extend(id.map(|id| (name.to_owned(), id)));
            }
        });
    }

    fn sync(&mut self, id: usize) {
        self.objects[id] = vec![self.latest(id).clone()];
    }

    fn apply(&mut self, event: &Value) {
        let [path, to] = ["path", "to"].map(|field| event[field].as_str().unwrap_or_default());
        let inode = event["inode"].as_u64().unwrap_or(0);
        let mode = event["mode"].as_u64().unwrap_or(0) as u32;
        match event["op"].as_str().unwrap() {
            "add" if self.find(path).is_some() => {}
            "add" => {
                // An inode that is still in the tree is getting a second name. Any other is being reused.
                let id = self
                    .by_inode
                    .get(&inode)
                    .copied()
                    .filter(|id| self.holds(0, *id))
                    .unwrap_or_else(|| {
                        let link = event["link"].as_str().map(str::to_owned);
                        let names = (event["folder"] == true).then(BTreeMap::new);
                        self.objects.push(vec![Version {
                            mode,
                            bytes: Vec::new(),
                            link,
                            names,
                        }]);
                        self.objects.len() - 1
                    });
                self.by_inode.insert(inode, id);
                self.name(&[(path, Some(id))]);
            }
            "fill" => self.change(self.find(path).unwrap(), |version| {
                version.mode = mode;
                version.bytes = serde_json::from_value(event["bytes"].clone()).unwrap_or_default();
            }),
            "rename" => self.name(&[(path, None), (to, self.find(path))]),
            "exchange" => self.name(&[(path, self.find(to)), (to, self.find(path))]),
            "unlink" => self.name(&[(path, None)]),
            "fsync" => self.sync(self.by_inode[&inode]),
            "syncfs" => (0..self.objects.len()).for_each(|id| self.sync(id)),
            _ => {}
        }
    }

    /// The cache and the log are left out: nothing may depend on them.
    fn image(
        &self,
        id: usize,
        path: &str,
        pick: &impl Fn(usize, usize) -> usize,
        image: &mut Image,
    ) {
        let version = &self.objects[id][pick(id, self.objects[id].len() - 1)];
        image.push((
            path.to_owned(),
            version.mode,
            version.names.is_none().then(|| version.bytes.clone()),
            version.link.clone(),
        ));
        for (name, inner) in version
            .names
            .iter()
            .flatten()
            .filter(|(name, _)| !["cache", "log"].contains(&name.as_str()))
        {
            self.image(*inner, &format!("{path}/{name}"), pick, image);
        }
    }

    /// With one object at each of its versions, and all the others wholly behind or wholly ahead.
    fn crash_images(&self) -> BTreeSet<Image> {
        let mut images = BTreeSet::new();
        for (chosen, versions) in self
            .objects
            .iter()
            .enumerate()
            .filter(|(id, versions)| *id == 0 || versions.len() > 1)
        {
            for (version, ahead) in
                (0..versions.len()).flat_map(|version| [(version, 0), (version, 1)])
            {
                let mut image = Image::new();
                self.image(
                    0,
                    "",
                    &|id, last| if id == chosen { version } else { ahead * last },
                    &mut image,
                );
                images.insert(image);
            }
        }
        images
    }
}

struct Recording<'a> {
    it: &'a TwoReleases,
    start: Model,
    /// The events up to each point at which the run waited for the disk.
    phases: Vec<Vec<Value>>,
    end: &'a Snapshot,
}

impl<'a> Recording<'a> {
    fn of(it: &'a TwoReleases, args: &[&str], end: &'a Snapshot) -> Self {
        let mut start = Model::default();
        let trace = it.fleet.scratch.join("trace");
        start.load(it.host.root.path());
        Run::of(it.host.command(args).env("IMPRINT_TRACE", &trace)).ok();
        let events: Vec<Value> = std::fs::read_to_string(trace)
            .unwrap()
            .lines()
            .map(|line| line.parse().unwrap())
            .collect();
        let phases = events
            .split_inclusive(|event| event["op"] == "barrier")
            .map(<[Value]>::to_vec)
            .collect();
        it.fleet.mirror.remove("");
        Self {
            it,
            start,
            phases,
            end,
        }
    }

    /// What a power cut could leave, and whether the run had ended, without the syncs that one line of code asks for.
    fn images(&self, skipped: Option<&str>) -> BTreeSet<(bool, Image)> {
        let mut model = self.start.clone();
        let mut images = BTreeSet::new();
        for phase in &self.phases {
            let syncs = phase.iter().position(is_sync).unwrap_or(phase.len());
            phase[..syncs].iter().for_each(|event| model.apply(event));
            images.extend(model.crash_images().into_iter().map(|image| (false, image)));
            phase[syncs..]
                .iter()
                .filter(|event| skipped != caller(phase) || !is_sync(event))
                .for_each(|event| model.apply(event));
        }
        images.extend(model.crash_images().into_iter().map(|image| (true, image)));
        images
    }

    /// Boots from `image`, and says what is wrong afterwards.
    fn trouble(&self, (has_ended, image): &(bool, Image)) -> Option<String> {
        let host = self.it.fleet.blank_host();
        write_image(&host, image);
        let remembers = !has_ended || records(&host) == records(&self.it.host);
        let run = host.fetch(&["switch"]);
        let found = snapshot(&host);
        let is_whole =
            found == *self.end || !has_ended && (found == self.it.old || found == self.it.new);
        let verify = host.fetch(&["verify"]);
        host.fetch(&["rollback", "1"]);
        let is_exact = snapshot(&host) == self.it.old;
        let back = host.fetch(&["rollback", "0"]);
        let is_sound = is_whole
            && is_exact
            && remembers
            && verify.code == Some(0)
            && snapshot(&host) == self.it.original;
        host.root.remove("");
        (!is_sound).then(|| {
            format!(
                "{}{}{}{found:#?}",
                run.output(),
                verify.output(),
                back.output()
            )
        })
    }

    fn survives(&self) {
        let images = self.images(None);
        for image in images.iter().step_by(if is_thorough() { 1 } else { 9 }) {
            if let Some(trouble) = self.trouble(image) {
                panic!(
                    "{trouble}\nfrom {:#?}",
                    image
                        .1
                        .iter()
                        .map(|it| (&it.0, it.2.as_ref().map(Vec::len)))
                        .collect::<Vec<_>>()
                );
            }
        }
        println!("{} states after a power cut", images.len());
    }
}

/// What a run that has ended must never lose.
fn records(host: &Host) -> [String; 2] {
    ["state", "trust"].map(|name| host.root.read(&format!("var/lib/imprint/{name}.json")))
}

fn caller(phase: &[Value]) -> Option<&str> {
    phase.last()?["caller"].as_str()
}

fn is_sync(event: &Value) -> bool {
    event["op"] == "fsync" || event["op"] == "syncfs"
}

fn write_image(host: &Host, image: &Image) {
    for (path, mode, bytes, link) in image.iter().skip(1) {
        let path = host.root.join(path);
        match (link, bytes) {
            (Some(target), _) => std::os::unix::fs::symlink(target, &path).unwrap(),
            (None, Some(bytes)) => std::fs::write(&path, bytes).unwrap(),
            (None, None) => std::fs::create_dir(&path).unwrap(),
        }
        if link.is_none() {
            std::fs::set_permissions(&path, std::fs::Permissions::from_mode(*mode)).unwrap();
        }
    }
}

#[test]
fn a_switch_survives_a_power_cut_at_any_point() {
    let it = TwoReleases::new();
    Recording::of(&it, &["switch"], &it.new).survives();
}

#[test]
fn a_rollback_survives_a_power_cut_at_any_point() {
    let it = TwoReleases::new();
    it.host.switch();
    Recording::of(&it, &["rollback"], &it.old).survives();
}

#[test]
#[ignore = "needs a minute"]
fn the_replay_notices_the_removal_of_any_one_sync() {
    let it = TwoReleases::new();
    let recording = Recording::of(&it, &["switch"], &it.new);
    let sound = recording.images(None);
    let syncing = recording
        .phases
        .iter()
        .filter(|phase| phase.iter().any(is_sync));
    let callers: BTreeSet<&str> = syncing.filter_map(|phase| caller(phase)).collect();
    for caller in &callers {
        let mut images: Vec<_> = recording
            .images(Some(caller))
            .into_iter()
            .filter(|it| !sound.contains(it))
            .collect();
        fastrand::Rng::with_seed(1).shuffle(&mut images);
        images.sort_by_key(|(has_ended, _)| !has_ended);
        assert!(
            images
                .iter()
                .any(|image| recording.trouble(image).is_some()),
            "the sync at {caller} is not missed"
        );
    }
    println!("noticed the removal of each of {} syncs", callers.len());
}
