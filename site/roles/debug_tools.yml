description: Tools for looking into a misbehaving machine
owner: operations
packages: [strace, tcpdump]
