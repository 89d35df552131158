packages: [nginx]
files: {/etc/gone: {absent: true}, /etc/link: {link: motd}, /etc/key: {content: "${token}"}}
dirs: {/srv/web: {mode: 0750}}
parameters:
  token: !secret YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBjdjBYSjRVS3QveTNaRW8vSHRERzVkbUsvZzFIZ0dnMTJHQXAxYVpLNFdRCmk4MXZZSHp2Q2txVEl6b0pHUkxHMUprTVdKVEZjaXp6WDY1eWczSVZkWVUKLT4gPUdWP3N0LWdyZWFzZQoKLS0tIFhSeDE5QVIza2JTZFVuRUhwV0NPb1B0YW8zeGdGZWV2RWVURHd0VEZ1K0UKskua0eLIZDR8ZrwQMZaBoIHwMOAFfqmA0k+vIeX8JeddYdqlWYZ0FA==
