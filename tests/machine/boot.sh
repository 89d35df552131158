#!/bin/sh
# Boots TREE under an overlay, until its nspawn gets SIGTERM. Run it in a private mount namespace.
#
#   boot.sh TREE OVERLAY SHARED BINARIES
set -eu
tree=$1 overlay=$2 shared=$3 binaries=$4

mkdir -p "$overlay/upper" "$overlay/work" "$overlay/root"
chmod 755 "$overlay/upper"
mount -t overlay overlay -o "lowerdir=$tree,upperdir=$overlay/upper,workdir=$overlay/work,redirect_dir=on" "$overlay/root"
mount -t tmpfs tmpfs /run

# systemd takes over the cgroup that it is started in, so it gets a new one below ours.
below() {
    if [ -f "$1/cgroup.procs" ]; then
        echo "$1$(sed -n "s/^[0-9]*:$2://p" /proc/self/cgroup)/imprint-test-$$"
    fi
}
groups="$(below /sys/fs/cgroup '') $(below /sys/fs/cgroup/unified '') $(below /sys/fs/cgroup/systemd name=systemd)"
# shellcheck disable=SC2086 # It is a list.
trap 'find $groups -depth -type d -exec rmdir {} +' EXIT

(
    for group in $groups; do
        mkdir "$group"
        echo 0 >"$group/cgroup.procs"
    done
    LD_LIBRARY_PATH=$(echo "$tree"/usr/lib/*/systemd) exec "$tree/usr/bin/systemd-nspawn" --boot \
        --directory="$overlay/root" --machine="imprint-test-$$" --private-network --register=no --keep-unit \
        --link-journal=no --resolv-conf=off --timezone=off --console=read-only --capability=CAP_LINUX_IMMUTABLE \
        --bind="$shared:/shared" --bind-ro="$binaries:/opt/built"
)
