os: rocky/9
environment: prod
facts: {ip: 192.0.2.6, provisioning: metal}
roles: [lb]
