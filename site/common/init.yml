parameters:
  timezone: Etc/UTC
  admin_mail: ops@example.com
  ntp: {servers: []}

assign:
  # A container has no kernel, sshd or accounts of its own to look after.
  server: [{provisioning: [kvm, metal]}]
  debug_tools: {hosts: ["*"], optional: true}
