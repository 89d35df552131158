description: Serves the shop
owner: storefront
has: [server]

variables:
  "web:port": {type: int, default: 8080, min: 1, max: 65535, ask: true, description: The port that the load balancer connects to}

parameters:
  web:
    root: "/srv/shop/${host:environment}"
    vhosts:
      - {name: shop, server_name: "${shop:domain}"}

packages: [nginx]

dirs:
  "${web:root}": {source: release/, atomic: true, owner: "${web:user}"}
  /var/log/shop: {owner: "${web:user}", mode: 0750, keep: true}

files:
  "/etc/nginx/conf.d/${item:name}.conf": {each: "${web:vhosts}", source: vhost.j2, validate: nginx -t}

services:
  nginx: {reload: [/etc/nginx/]}

checks:
  http: {run: "curl -fsS localhost:${web:port}/health", retries: 10, interval: 3s}
