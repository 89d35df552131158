os: debian/12
environment: staging
facts: {ip: 198.51.100.21, provisioning: kvm}
roles: [db::postgres]
