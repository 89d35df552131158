os: rocky/9
environment: staging
facts: {ip: 198.51.100.5, provisioning: kvm}
roles: [lb]
