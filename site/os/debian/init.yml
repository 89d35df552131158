parameters:
  admin_group: sudo
  chrony: {config: /etc/chrony/chrony.conf, service: chrony}
  sshd: {service: ssh}
  web: {user: www-data}
files:
  /etc/sudoers: {mode: 0440}
