os: debian/12
environment: staging
facts: {ip: 198.51.100.21, provisioning: kvm}
roles: [db::postgres]
# It is off at night, so nobody should miss it.
exclude: [heartbeat]
