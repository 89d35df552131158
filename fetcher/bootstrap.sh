#!/bin/sh
# Installs fetch on a new machine, enrols it, schedules it and switches.
#
#   sh bootstrap.sh SOURCE SHA256 <token
#
# SOURCE is the URL of a fetch binary, or the path of one that is already on this machine.
# The download is tried until it matches SHA256, or IMPRINT_BOOTSTRAP_TRIES times if that is set.
# With IMPRINT_BOOTSTRAP_CONFIRM set, the switch waits for `fetch confirm` from a new connection.
set -eu
PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

if [ $# -ne 2 ]; then
    echo "usage: bootstrap.sh SOURCE SHA256 <token" >&2
    exit 2
fi
source=$1
expected=$(printf %s "$2" | tr A-F a-f)
program=/usr/local/sbin/fetch
download=/usr/local/sbin/.fetch.$$

have() {
    command -v "$1" >/dev/null 2>&1
}

get() {
    case $source in
    /*) cat "$source" ;;
    *) if have curl; then
        curl -fsSL --connect-timeout 20 --max-time 900 --url "$source"
    else
        wget -q -T 20 -O - -- "$source"
    fi ;;
    esac
}

sha256() {
    if have sha256sum; then
        sha256sum
    elif have shasum; then
        shasum -a 256
    else
        openssl dgst -sha256 -r
    fi | cut -d ' ' -f 1
}

umask 022
mkdir -p /usr/local/sbin
trap 'rm -f "$download"' EXIT
tries=1
pause=1
until get </dev/null >"$download" && [ "$(sha256 <"$download")" = "$expected" ]; do
    echo "bootstrap: $source did not give a file with the SHA-256 $expected" >&2
    if [ "$tries" = "${IMPRINT_BOOTSTRAP_TRIES:-}" ]; then
        exit 1
    fi
    sleep "$pause"
    tries=$((tries + 1))
    pause=$((pause < 150 ? pause * 2 : 300))
done
chmod 755 "$download"
mv -f "$download" "$program"

"$program" enroll
# The schedule comes first, so that a switch that fails now is tried again.
"$program" install
# Only this switch gets the variable. A scheduled one has nobody to confirm it.
if [ -n "${IMPRINT_BOOTSTRAP_CONFIRM:-}" ]; then
    export IMPRINT_CONFIRM=1
fi
"$program" switch
