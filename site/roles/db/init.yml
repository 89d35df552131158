description: What every database server has
owner: data
has: [server]

dirs:
  /var/backups/db: {mode: 0700, keep: true}
