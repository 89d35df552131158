parameters:
  admin_group: wheel
  chrony: {config: /etc/chrony.conf, service: chronyd}
  sshd: {service: sshd}
  web: {user: nginx}
files:
  /etc/sudoers: {mode: 0440}
