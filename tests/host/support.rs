use imprint_tests::{Fleet, Host, Run};
use std::collections::BTreeMap;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::process::Command;

pub type Snapshot = BTreeMap<String, String>;

pub fn is_thorough() -> bool {
    std::env::var_os("IMPRINT_THOROUGH").is_some()
}

/// A built site with these files, and its enrolled host `web1`, which has the role `web`.
pub fn site(files: &[(&str, &str)]) -> (Fleet, Host) {
    site_with(files, |_| ())
}

pub fn site_with(files: &[(&str, &str)], more: impl FnOnce(&Fleet)) -> (Fleet, Host) {
    let base = [
        ("hosts/web1.yml", "roles: [web]\n"),
        ("roles/web/init.yml", ""),
    ];
    let fleet = Fleet::new(&[&base, files].concat());
    more(&fleet);
    fleet.build();
    let host = fleet.enroll("web1");
    (fleet, host)
}

pub fn publish(fleet: &Fleet, files: &[(&str, &str)]) {
    for (path, text) in files {
        fleet.site.write(path, text);
    }
    fleet.build();
}

/// Shell text that adds `words` to the list that [`ran`] reads.
pub fn note(words: &str) -> String {
    format!("echo {words} >>\"$IMPRINT_ROOT/ran\"")
}

/// What scripts have noted since the last call.
pub fn ran(host: &Host) -> Vec<String> {
    let text = std::fs::read_to_string(host.root.join("ran")).unwrap_or_default();
    let _ = std::fs::remove_file(host.root.join("ran"));
    text.lines().map(str::to_owned).collect()
}

pub fn status(host: &Host) -> serde_json::Value {
    host.fetch(&["status", "--json"]).ok().json()
}

pub fn generation(host: &Host) -> u64 {
    status(host)["generation"].as_u64().unwrap()
}

/// The kind, mode and bytes of everything but imprint's own files.
pub fn snapshot(host: &Host) -> Snapshot {
    let mut found = Snapshot::new();
    for entry in walkdir::WalkDir::new(host.root.path())
        .min_depth(1)
        .into_iter()
        .map(Result::unwrap)
    {
        let path = entry
            .path()
            .strip_prefix(host.root.path())
            .unwrap()
            .to_string_lossy()
            .into_owned();
        let is_ours = ["var/lib/imprint", "etc/imprint", "ran"]
            .iter()
            .any(|ours| path.starts_with(ours));
        if is_ours && !path.contains(".imprint-") && !path.contains("journal") {
            continue;
        }
        let mode = entry
            .path()
            .symlink_metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o7777;
        let what = match entry.file_type() {
            kind if kind.is_dir() => format!("folder {mode:o}"),
            kind if kind.is_symlink() => {
                format!("link {}", entry.path().read_link().unwrap().display())
            }
            _ => format!(
                "file {mode:o} {}",
                String::from_utf8_lossy(&std::fs::read(entry.path()).unwrap())
            ),
        };
        found.insert(path, what);
    }
    found
}

/// A [`snapshot`] that has each path's owner too.
pub fn with_owners(host: &Host) -> Snapshot {
    let mut found = snapshot(host);
    for (path, description) in &mut found {
        let metadata = host.root.join(path).symlink_metadata().unwrap();
        *description += &format!(", of {}:{}", metadata.uid(), metadata.gid());
    }
    found
}

pub fn copy_of(fleet: &Fleet, host: &Host) -> Host {
    let copy = fleet.blank_host();
    copy.root.copy_from(host.root.path());
    copy
}

/// Whether some file in the state folder holds `text`, packs unpacked or not.
pub fn state_holds(host: &Host, text: &str) -> bool {
    let holds = |bytes: &[u8]| String::from_utf8_lossy(bytes).contains(text);
    host.root
        .files()
        .iter()
        .filter(|(path, _)| path.starts_with("var/lib/imprint"))
        .any(|(_, bytes)| {
            let frame = bytes
                .splitn(3, |&byte| byte == b'\n')
                .nth(2)
                .unwrap_or_default();
            let block = lz4_flex::block::uncompressed_size(frame)
                .ok()
                .filter(|(size, _)| *size < 1 << 25);
            holds(bytes)
                || block.is_some_and(|(size, block)| {
                    lz4_flex::block::decompress(block, size).is_ok_and(|tar| holds(&tar))
                })
                || imprint_format::compress::decompress("pack", frame, 1 << 25)
                    .is_ok_and(|tar| holds(&tar))
        })
}

pub fn stored_packs(host: &Host) -> Vec<PathBuf> {
    std::fs::read_dir(host.root.join("var/lib/imprint/packs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect()
}

pub fn with_mirror_down<T>(fleet: &Fleet, work: impl FnOnce() -> T) -> T {
    let away = fleet.scratch.join("mirror-away");
    std::fs::rename(fleet.mirror.path(), &away).unwrap();
    let result = work();
    std::fs::rename(away, fleet.mirror.path()).unwrap();
    result
}

/// Runs `fetch` under another program, such as `time`.
pub fn under(wrapper: &[&str], host: &Host, args: &[&str]) -> Run {
    let fetch = host.command(args);
    Run::of(
        Command::new(wrapper[0])
            .args(&wrapper[1..])
            .arg(fetch.get_program())
            .args(fetch.get_args()),
    )
}

pub fn with_fault(host: &Host, args: &[&str], fault: &str) -> Run {
    Run::of(host.command(args).env("IMPRINT_FAULT", fault))
}

/// Two releases that differ in every way that a commit can, and a host with files of its own.
pub struct TwoReleases {
    pub fleet: Fleet,
    /// On the first release, with the second on offer.
    pub host: Host,
    pub original: Snapshot,
    pub old: Snapshot,
    pub new: Snapshot,
}

impl TwoReleases {
    pub fn new() -> Self {
        let role = |mode: &str, more: &str| {
            format!(
                "dirs: {{/srv/app: {{source: app/, atomic: true}}, /srv/data: {{mode: {mode}}}}}\n\
                 files: {{/etc/repo: {{early: true}}{more}}}\n"
            )
        };
        let first = [
            ("roles/web/init.yml", &*role("0755", "")),
            ("roles/web/app/code", "one"),
            ("roles/web/app/same", "same"),
            ("roles/web/root/etc/version", "one"),
            ("roles/web/root/etc/repo", "one"),
            ("roles/web/root/etc/hosts.part", "one\n"),
            ("roles/web/root/etc/stock", "ours"),
            ("roles/web/root/opt/gone/file", "gone"),
            ("roles/web/root/opt/becomes-folder", "file"),
            ("roles/web/root/opt/becomes-file/inner", "inner"),
        ];
        let (fleet, host) = site_with(&first, |fleet| {
            fleet.site.script(
                "roles/web/scripts/post",
                &note("post $(cat \"$IMPRINT_ROOT/etc/version\")"),
            );
        });
        host.root
            .write("etc/hosts", "own\n")
            .write("etc/stock", "stock")
            .chmod("etc/stock", 0o600)
            .write("etc/later", "the host's own");
        let original = snapshot(&host);
        host.switch();
        // Only the record that is written on leaving the generation can bring this mode back.
        host.root.chmod("opt/gone/file", 0o640);
        let old = snapshot(&host);
        for path in [
            "etc/stock",
            "opt/gone",
            "opt/becomes-folder",
            "opt/becomes-file",
        ] {
            fleet.site.remove(&format!("roles/web/root/{path}"));
        }
        let second = [
            (
                "roles/web/init.yml",
                &*role("0750", ", /etc/link: {link: version}"),
            ),
            ("roles/web/app/code", "two"),
            ("roles/web/root/etc/version", "two"),
            ("roles/web/root/etc/repo", "two"),
            ("roles/web/root/etc/hosts.part", "two\n"),
            ("roles/web/root/etc/later", "ours"),
            ("roles/web/root/opt/becomes-folder/inner", "inner"),
            ("roles/web/root/opt/becomes-file", "file"),
        ];
        publish(&fleet, &second);
        ran(&host);
        let ahead = copy_of(&fleet, &host);
        ahead.switch();
        Self {
            new: snapshot(&ahead),
            fleet,
            host,
            original,
            old,
        }
    }
}
