#!/bin/sh
# Makes small packages in the container, for apt or for dnf, whichever is its system's.
# The repository is /srv/tiny, and each package has the file /opt/NAME, which holds its version.

uses_dnf() {
    grep -q rhel /etc/os-release
}

set_up_apt() {
    mkdir -p /srv/tiny
    echo 'deb [trusted=yes] file:/srv/tiny ./' >/etc/apt/sources.list.d/tiny.list
    index
}

set_up_dnf() {
    rm /etc/os-release
    printf 'ID=rocky\nID_LIKE=rhel\nVERSION_ID=9.3\n' >/etc/os-release
    mkdir -p /srv/tiny /etc/rpm /etc/yum.repos.d
    echo '%_dbpath /var/lib/rpm' >/etc/rpm/macros.db
    printf '[tiny]\nname=tiny\nbaseurl=file:///srv/tiny\ngpgcheck=0\n' >/etc/yum.repos.d/tiny.repo
    index
}

index() {
    if uses_dnf; then
        createrepo_c --quiet /srv/tiny
    else
        (cd /srv/tiny && apt-ftparchive packages . >Packages 2>/dev/null)
    fi
}

# offer NAME VERSION [RELATION [SCRIPT]], as in: offer tool 2.0 'Depends: lib (= 2.0)' 'sleep 1'
# SCRIPT runs once the files are in place. Those below /tmp/NAME-VERSION go into the package too.
offer() {
    tree=/tmp/$1-$2
    mkdir -p "$tree/opt"
    [ -e "$tree/opt/$1" ] || echo "$2" >"$tree/opt/$1"
    if uses_dnf; then
        {
            printf 'Name: %s\nVersion: %s\nRelease: 1\nSummary: tiny\nLicense: MIT\nBuildArch: noarch\nAutoReqProv: no\n' "$1" "$2"
            echo "${3:-}" | sed 's/^Depends/Requires/' | tr -d '()'
            printf '%%description\ntiny\n%%install\ncp -a %s/. %%{buildroot}\n' "$tree"
            # With a script, a package would need one that has /bin/sh.
            [ -z "${4:-}" ] || printf '%%post -p <lua>\nos.execute([[%s]])\n' "$4"
            echo %files
            (cd "$tree" && find . -type f | cut -c2-)
        } >/tmp/spec
        rpmbuild --quiet -bb --define '_topdir /tmp/rpm' --define '_rpmdir /srv/tiny' --define '__os_install_post %nil' \
            --define '_binaries_in_noarch_packages_terminate_build 0' --define '_build_id_links none' /tmp/spec
    else
        mkdir -p "$tree/DEBIAN"
        printf 'Package: %s\nVersion: %s\nArchitecture: %s\nMaintainer: tests\nDescription: tiny\n%s\n' \
            "$1" "$2" "${ARCHITECTURE:-all}" "${3:-}" >"$tree/DEBIAN/control"
        [ -z "${4:-}" ] || { printf '#!/bin/sh\n%s\n' "$4" >"$tree/DEBIAN/postinst" && chmod 755 "$tree/DEBIAN/postinst"; }
        dpkg-deb -Znone --build "$tree" /srv/tiny >/dev/null
    fi
    index
}

# Takes everything out of the repository and the package manager's cache.
withdraw_all() {
    rm -rf /srv/tiny/* /var/cache/apt/archives/*.deb /var/cache/dnf/*
    index
}

# Runs the package manager as an administrator would.
by_hand() {
    if uses_dnf; then
        dnf --assumeyes --refresh "$@" >&2
    else
        apt-get -qq update && apt-get -qy "$@" >&2
    fi
}

# Prints the version of each package that is wholly installed, or else a dash.
installed() {
    for name in "$@"; do
        if uses_dnf; then
            rpm --query --queryformat 'installed %{VERSION}\n' "$name" || true
        else
            dpkg-query --show --showformat '${db:Status-Status} ${Version}\n' "$name" 2>/dev/null || true
        fi | sed -n 's/^installed //p' | grep . || echo -
    done | xargs
}
