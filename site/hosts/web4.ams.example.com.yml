os: debian/12
environment: staging
facts: {ip: 198.51.100.11, provisioning: kvm}
with: [debug_tools]
