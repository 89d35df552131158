os: debian/12
environment: prod
facts: {ip: 192.0.2.11, provisioning: kvm}
