has: [rhel]
