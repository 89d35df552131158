os: rhel/9
environment: prod
facts: {ip: 192.0.2.13, provisioning: kvm}
parameters:
  web: {port: 8081}
