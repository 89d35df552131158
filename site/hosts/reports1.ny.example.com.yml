os: debian/12
facts: {ip: 192.0.2.31, provisioning: kvm}
# It names no environment: prod and staging each assign it a role.
