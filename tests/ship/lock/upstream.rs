//! Small signed repositories, and a site that uses them.

use crate::support::Scenario;
use imprint_format::bundle::OpenBundle;
use imprint_format::catalogue::Catalogue;
use imprint_format::head::HeadFile;
use imprint_format::pack::Pack;
use imprint_format::release::Release;
use imprint_format::seal::{Kind, Sealed};
use imprint_format::token::Token;
use imprint_format::{FORMAT, Link, PackId};
use imprint_tests::{Fleet, Run, Tree, binary};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

const NOBODY: u32 = 65534;

/// A repository in the fleet's scratch folder, with a key of its own.
pub struct Upstream {
    pub tree: Tree,
    home: Tree,
}

impl Upstream {
    pub fn new(fleet: &Fleet, name: &str) -> Self {
        let upstream = Self {
            tree: Tree::new(fleet.scratch.join(name)),
            home: Tree::new(fleet.scratch.join(&format!("{name}-home"))),
        };
        upstream.tree.write("README", "");
        upstream.home.write("README", "").chmod("", 0o700);
        upstream.shell("gpg --batch --passphrase '' --quick-gen-key test@example.com ed25519 sign");
        upstream
    }

    pub fn url(&self) -> String {
        format!("file:{}", self.tree.as_str())
    }

    pub fn key(&self) -> String {
        self.shell("gpg --export --armor").stdout
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> Run {
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", script])
            .env("GNUPGHOME", self.home.path())
            .current_dir(self.tree.path());
        Run::of(&mut shell).ok()
    }

    /// Adds an archive. Each of `fields` is a line of its control file.
    pub fn deb(&self, name: &str, version: &str, fields: &[&str]) -> &Self {
        let mut control = format!(
            "Package: {name}\nVersion: {version}\n{}\n",
            fields.join("\n")
        );
        if !control.contains("Architecture:") {
            control += "Architecture: amd64\n";
        }
        control += "Maintainer: test@example.com\nDescription: test\n";
        self.home
            .write("deb/DEBIAN/control", control.replace("\n\n", "\n"));
        self.shell("mkdir -p pool; dpkg-deb -Zgzip --build \"$GNUPGHOME/deb\" pool");
        self
    }

    /// Writes and signs the indexes of the suite `stable`.
    pub fn publish_debs(&self) {
        self.shell(
            "for arch in amd64 arm64 i386; do
                mkdir -p dists/stable/main/binary-$arch
                apt-ftparchive --arch $arch packages pool >dists/stable/main/binary-$arch/Packages
            done
            cd dists/stable
            rm -f Release InRelease
            apt-ftparchive -o APT::FTPArchive::Release::Suite=stable \
                -o APT::FTPArchive::Release::Components=main release . >../Release
            mv ../Release .
            gpg --clearsign -o InRelease Release",
        );
    }

    /// Adds an archive that has the file `/usr/bin/NAME`. Each of `tags` is a line of its spec.
    pub fn rpm(&self, name: &str, version: &str, tags: &[&str]) -> &Self {
        let spec = format!(
            "Name: {name}\nVersion: {version}\nRelease: 1\nSummary: test\nLicense: MIT\n\
             BuildArch: noarch\n{}\n%description\ntest\n%install\nmkdir -p %{{buildroot}}/usr/bin\n\
             echo {version} >%{{buildroot}}/usr/bin/{name}\n%files\n/usr/bin/{name}\n",
            tags.join("\n")
        );
        self.home.write("spec", spec);
        self.shell(
            "rpmbuild --quiet -bb -D \"_topdir $GNUPGHOME/rpm\" -D \"_rpmdir $PWD\" \
             -D '__os_install_post %nil' \"$GNUPGHOME/spec\"",
        );
        self
    }

    pub fn publish_rpms(&self) {
        self.shell(
            "rm -rf repodata; createrepo_c -q .; gpg --armor --detach-sign repodata/repomd.xml",
        );
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        let mut stop = Command::new("gpgconf");
        let _ = stop
            .args(["--kill", "all"])
            .env("GNUPGHOME", self.home.path())
            .status();
    }
}

/// Runs `imprint lock`, and never as root.
pub fn lock(fleet: &Fleet, args: &[&str]) -> Run {
    // The built binary may be in a folder that others cannot enter.
    let copy = fleet.scratch.join("imprint");
    if !copy.exists() {
        Run::of(Command::new("cp").arg(binary("imprint")).arg(&copy)).ok();
    }
    let mut command = Command::new(copy);
    command
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .env("HOME", fleet.scratch.path())
        .current_dir(fleet.site.path())
        .arg("lock")
        .args(args);
    if fleet.scratch.path().metadata().unwrap().uid() == 0 {
        fleet.scratch.chmod("", 0o755);
        fleet.site.chmod("", 0o777);
        fleet.scratch.write(".gitconfig", "[safe]\ndirectory = *\n");
        command.uid(NOBODY).gid(NOBODY);
    }
    Run::of(&mut command)
}

/// What a host finds in a mirror, with nothing but its token.
pub struct Offer {
    mirror: Tree,
    pub catalogues: Vec<Catalogue>,
}

impl Offer {
    pub fn of(fleet: &Fleet, host: &str) -> Self {
        Self::in_mirror(fleet, host, &fleet.mirror)
    }

    pub fn in_mirror(fleet: &Fleet, host: &str, mirror: &Tree) -> Self {
        let token = fleet.on_mirror(&["enroll", host]).ok().stdout;
        let key = Token::parse(token.trim()).unwrap().key;
        let mut offer = Self {
            mirror: mirror.clone(),
            catalogues: Vec::new(),
        };
        let head = HeadFile::parse(mirror.read("head").as_bytes())
            .unwrap()
            .head;
        let release = Release::parse(&offer.object(&head.unverified().releases[&FORMAT])).unwrap();
        let read = |link: &Link| Ok::<_, imprint_format::FormatError>(offer.object(link));
        let link = release.find(&key.locator(), read).unwrap().unwrap();
        let open = OpenBundle::open(offer.object(&link), "test", host, &key).unwrap();
        for scope in &open.bundle.scopes {
            assert!(scope.catalogue.iter().all(|it| scope.pieces.contains(it)));
            let pieces = scope.catalogue.iter();
            let pieces = Vec::from_iter(pieces.map(|id| (*id, open.deliveries[id].whole.clone())));
            let catalogue: Catalogue = serde_json::from_slice(&offer.bytes(&pieces)).unwrap();
            let mut of_archives = catalogue.archives.iter().flat_map(|it| &it.pieces);
            assert!(of_archives.all(|(id, _)| !open.deliveries.contains_key(id)));
            offer.catalogues.push(catalogue);
        }
        offer
    }

    fn object(&self, link: &Link) -> imprint_format::Object {
        let bytes = std::fs::read(self.mirror.join(&link.path())).unwrap();
        link.verify(bytes).unwrap()
    }

    fn bytes(&self, pieces: &[(PackId, Sealed)]) -> Vec<u8> {
        let piece = |(id, sealed): &(PackId, Sealed)| {
            let frame = sealed
                .key
                .open(Kind::Pack, "test", self.object(&sealed.link));
            let pack = Pack::decompress(*id, &frame.unwrap()).unwrap();
            pack.piece().unwrap().to_vec()
        };
        pieces.iter().flat_map(piece).collect()
    }

    /// `NAME=VERSION` of each archive, after reading them all. Scopes are parted by ` | `.
    pub fn packages(&self) -> String {
        let of_scope = |catalogue: &Catalogue| {
            let archives = catalogue.archives.iter();
            let archives = archives.inspect(|it| assert!(!self.bytes(&it.pieces).is_empty()));
            Vec::from_iter(archives.map(|it| format!("{}={}", it.name, it.version))).join(" ")
        };
        Vec::from_iter(self.catalogues.iter().map(of_scope)).join(" | ")
    }

    /// Writes the last catalogue out as a repository.
    pub fn write_to(&self, folder: &Tree) {
        let catalogue = self.catalogues.last().unwrap();
        for (path, text) in &catalogue.index {
            folder.write(path, text);
        }
        for archive in &catalogue.archives {
            folder.write(&archive.file, self.bytes(&archive.pieces));
        }
    }
}
