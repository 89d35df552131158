#!/bin/sh
# Runs imprint's main job on the example fleet: build, serve, switch, change a role, switch, roll back.
# It needs no root, and works in a temporary folder. IMPRINT_BINARIES names a folder of ready binaries.
set -eu

repository=$(cd "$(dirname "$0")/.." && pwd)
if [ -z "${IMPRINT_BINARIES:-}" ]; then
    (cd "$repository" && cargo build --locked)
    IMPRINT_BINARIES=$(cd "$repository" && cd "${CARGO_TARGET_DIR:-target}/debug" && pwd)
fi
PATH=$(cd "$IMPRINT_BINARIES" && pwd):$PATH

scratch=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill "$server"; rm -rf "$scratch"' EXIT
trap 'exit 1' HUP INT TERM
cd "$scratch"
cp -R "$repository/site" site
mkdir machine
# Keys, and all else that would go to the home folder, stay in here.
export XDG_CONFIG_HOME="$scratch/config" XDG_STATE_HOME="$scratch/state" XDG_CACHE_HOME="$scratch/cache"
export NO_PROXY=127.0.0.1 no_proxy=127.0.0.1
unset IMPRINT_KEY

say() { printf '\n## %s\n' "$*"; }
run() {
    printf '$ %s\n' "$1"
    eval "$1"
}
# A real host runs plain `fetch`. Here it manages the folder `machine` instead of /.
fetch() { command fetch --root machine --no-chroot "$@"; }

say "Make keys, and compile every host into a folder of signed, sealed files"
run 'imprint -C site keys new'
run 'imprint -C site build --to mirror'

say "Any web server can serve that folder. This one takes check-ins too"
echo '$ imprint -C site serve --mirror mirror --checkins checkins --listen 127.0.0.1:0 &'
mkfifo ready
imprint -C site serve --mirror mirror --checkins checkins --listen 127.0.0.1:0 >ready &
server=$!
exec 3<ready
read -r _ url _ <&3

say "Enrol a host, and switch it. Here, fetch means: fetch --root machine --no-chroot"
run "imprint -C site enroll sandbox1 --mirror $url --checkin $url/checkins | fetch enroll"
run 'fetch switch'
run 'cat machine/etc/sudoers'

say "Give the host another role, and see what that would do"
run "sed 's/docs/reports/' site/hosts/sandbox1.ams.example.com.yml >edited"
run 'mv edited site/hosts/sandbox1.ams.example.com.yml'
run 'imprint -C site diff --mirror mirror'

say "Publish it, and switch again"
run 'imprint -C site build --to mirror'
run 'fetch switch'
run 'cat machine/etc/cron.d/staging-nightly'
run 'imprint -C site status --mirror mirror --checkins checkins'

say "Go back. That needs no server"
kill "$server"
server=
run 'fetch rollback'
run 'fetch list'
run 'cat machine/srv/handbook/index.html'
test ! -e machine/etc/cron.d/staging-nightly
