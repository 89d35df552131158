os: debian/12
environment: prod
facts: {ip: 192.0.2.22, provisioning: metal}
roles: [db::postgres]
