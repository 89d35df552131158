"""Lists or solves packages with dnf's library, since its command line solves only for root.

The one argument names a JSON file, which dnf.rs describes. The answer is a line of JSON for each
package. No settings, plugins, keys or packages of this machine are read.
"""

import json
import sys

try:
    import dnf
    import dnf.callback
    import dnf.conf
    import dnf.const
except ImportError:
    sys.exit("`imprint lock` needs dnf's library for Python, from the package python3-dnf")

RELATIONS = "Provides Requires Recommends Suggests Supplements Enhances Conflicts Obsoletes".split()


class AcceptKey(dnf.callback.KeyImport):
    """dnf asks before it uses a repository's key, and the only keys here are the site's."""

    def _confirm(self, *_):
        return True


def load(job):
    # Otherwise dnf makes a folder in /var/tmp for a user who is not root.
    dnf.const.TMPDIR = job["root"]
    conf = dnf.conf.Conf()
    conf.installroot = job["root"]
    conf.cachedir = conf.persistdir = conf.logdir = job["root"] + "/state"
    conf.releasever = "0"
    conf.arch = job["architecture"]
    conf.ignorearch = True
    conf.best = True
    conf.zchunk = False
    base = dnf.Base(conf)
    for wanted in job["repositories"]:
        repository = dnf.repo.Repo(wanted["id"], conf)
        repository.baseurl = [wanted["url"]]
        repository.skip_if_unavailable = False
        repository.metadata_expire = -1
        repository.repo_gpgcheck = wanted["key"] is not None
        repository.gpgkey = ["file://" + wanted["key"]] if wanted["key"] else []
        repository._set_key_import(AcceptKey())
        base.repos.add(repository)
    base.fill_sack(load_system_repo=False)
    return base, base.sack.query().available().filter(arch=job["architectures"])


def identity(package):
    return {"name": package.name, "version": package.evr, "architecture": package.arch}


def listing(packages):
    words = (word for it in packages for need in it.requires for word in str(need).split())
    needed_files = {word.strip("()") for word in words if word.lstrip("(").startswith("/")}
    for package in packages:
        if package.reponame == "locked:":
            continue
        fields = {name: map(str, getattr(package, name.lower())) for name in RELATIONS}
        fields["Files"] = [it for it in package.files if it in needed_files or "bin/" in it]
        fields["Files"] = [it for it in fields["Files"] if it.isprintable() and " " not in it]
        index = {name: ", ".join(sorted(set(values))) for name, values in fields.items()}
        index["Installed-Size"] = str(package.installsize)
        source = (package.sourcerpm or "").rsplit(".", 2)[0] or f"{package.name}-{package.v}-{package.r}"
        source = source.rsplit("-", 2)
        yield {
            **identity(package),
            "repository": package.reponame,
            "path": package.location,
            "sha256": package.chksum[1].hex() if package.chksum else "",
            "size": package.downloadsize,
            "source": source[0] + " " + "-".join(source[1:]),
            "index": {name: value for name, value in index.items() if value},
        }


def solution(base, packages, problem):
    def key(package):
        is_native = package.arch in (base.conf.arch, "noarch")
        return package.name if is_native else f"{package.name}.{package.arch}"

    def is_allowed(package):
        version = problem["versions"].get(key(package), package.evr)
        return version == package.evr and key(package) not in problem["absent"]

    allowed = packages.filter(pkg=[it for it in packages if is_allowed(it)])
    allowed.apply()
    base.sack.add_excludes(base.sack.query().difference(allowed))
    newest = {key(it): it for it in sorted(it for it in allowed if key(it) in problem["install"])}
    for name in problem["install"]:
        if name not in newest:
            sys.exit(f"dnf offers no version of {name} that the site and the lock allow")
        base.package_install(newest[name], strict=True)
    base.resolve()
    return map(identity, base.transaction.install_set)


def main():
    with open(sys.argv[1], encoding="utf-8") as file:
        job = json.load(file)
    try:
        base, packages = load(job)
        answers = solution(base, packages, job["problem"]) if job["problem"] else listing(packages)
        for answer in answers:
            print(json.dumps(answer))
    except dnf.exceptions.Error as error:
        sys.exit(str(error))


main()
