os: debian/12
environment: staging
facts: {ip: 198.51.100.31, provisioning: container}
roles: [docs]
