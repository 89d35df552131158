#!/bin/sh
# chroot.sh ROOT FETCH ARGUMENT...: runs FETCH with ROOT as its /, which is how it comes to manage services.
# Run it under `unshare -rmu`. It lends ROOT the programs in /usr, read-only.
set -eu
root=$1
fetch=$2
shift 2

hostname daemon
mkdir -p "$root/usr" "$root/dev" "$root/proc" "$root/tmp"
# Without /sbin/init, fetch does not take it for a tree that boots with systemd.
for folder in bin lib lib64; do
    ln -sfn "usr/$folder" "$root/$folder"
done
touch "$root/fetch" "$root/dev/null"
mount --rbind -o ro /usr "$root/usr"
mount --rbind /proc "$root/proc"
mount --bind /dev/null "$root/dev/null"
mount --bind "$fetch" "$root/fetch"
PATH=$PATH:/usr/sbin exec chroot "$root" /fetch "$@"
