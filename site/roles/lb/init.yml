description: Spreads requests over the web servers of its environment
owner: operations
has: [server]

packages: [haproxy]

files:
  /etc/haproxy/haproxy.cfg: {validate: "haproxy -c -f {}"}

services:
  haproxy: {reload: [/etc/haproxy/]}
