description: What every virtual or physical machine has
owner: operations
has: [heartbeat]

packages: [chrony, curl, openssh-server, sudo, {name: telnet, absent: true}]

groups:
  deploy: {gid: 2000}
users:
  # To change root's password everywhere, put `openssl passwd -6 | imprint secret encrypt` here.
  root: {password: "!"}
  deploy: {uid: 2000, group: deploy, groups: ["${admin_group}"], shell: /bin/bash}
  games: {absent: true}

files:
  "${chrony:config}": {source: chrony.conf.j2}
  /etc/sudoers: {validate: "visudo -cf {}"}
  /etc/ssh/sshd_config.d/10-imprint.conf: {validate: $IMPRINT_SCRIPTS/validate-sshd}

services:
  "${chrony:service}": {restart: ["${chrony:config}"]}
  "${sshd:service}": {reload: [/etc/ssh/]}

steps:
  sysctl: {run: sysctl --system, on_change: [/etc/sysctl.d/]}
