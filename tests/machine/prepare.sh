#!/bin/bash
# Makes the Debian tree that the machine tests boot, with local apt and dnf repositories in /srv.
# Run it as root from the repository root. It does nothing when the tree is up to date.
set -euo pipefail

tree=target/machine/debian
recipe=$(sha256sum <"$0")
[[ -f $tree.recipe && $(<"$tree.recipe") == "$recipe" ]] && exit 0

rm -rf --one-file-system "$tree" "$tree.recipe"
mkdir -p "$tree"
debootstrap --variant=minbase --include=systemd,systemd-sysv,dbus,systemd-container bookworm "$tree" >"$tree.log"
for settings in /etc/apt/apt.conf.d/*proxy*; do
    [[ -f $settings ]] && cp "$settings" "$tree/etc/apt/apt.conf.d/00-build-proxy"
done

chroot "$tree" /bin/bash -euo pipefail >>"$tree.log" 2>&1 <<'INSIDE'
export DEBIAN_FRONTEND=noninteractive
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod 755 /usr/sbin/policy-rc.d
apt-get update
apt-get install -y --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
    acl apt-utils attr createrepo-c cron curl dnf openssh-client openssh-server procps rpm </dev/null

# /srv/apt has only what the tree lacks. A lock is solved from nothing, so /srv/archive has everything.
mkdir -p /srv/apt /srv/archive /srv/dnf
mv /var/cache/apt/archives/*.deb /srv/archive
apt-get install -y --no-install-recommends --download-only nginx-light hello </dev/null
mv /var/cache/apt/archives/*.deb /srv/apt
ln /srv/apt/*.deb /srv/archive
apt-get clean
for repository in /srv/apt /srv/archive; do
    (cd "$repository" && apt-ftparchive packages . >Packages)
done

for package in greeter:1.0 greeter:2.0 relic:1.0; do
    cat >/tmp/package.spec <<SPEC
Name: ${package%:*}
Version: ${package#*:}
Release: 1
Summary: A package to install in tests
License: MIT
BuildArch: noarch
%description
One file that holds the version.
%install
mkdir -p %{buildroot}/opt
echo %{version} >%{buildroot}/opt/%{name}
%files
/opt/%{name}
SPEC
    rpmbuild -bb --define '_topdir /tmp/rpm' --define '_rpmdir /srv/dnf' /tmp/package.spec
done
createrepo_c /srv/dnf

: >/etc/apt/sources.list
rm -rf /usr/sbin/policy-rc.d /etc/apt/apt.conf.d/00-build-proxy /var/lib/apt/lists/* /tmp/*
INSIDE
echo "$recipe" >"$tree.recipe"
