description: The shop's PostgreSQL server
owner: data

variables:
  "postgres:max_connections": {type: int, default: 100, min: 10, max: 5000}
  "postgres:wal_level": {one_of: [minimal, replica, logical], default: replica}

packages: ["${postgres:package}"]

files:
  "${postgres:config_dir}/imprint.conf": {source: postgresql.conf.j2, owner: postgres}

services:
  "${postgres:service}": {restart: ["${postgres:config_dir}"]}

steps:
  create-database: {run: runuser -u postgres -- createdb shop, once: true}

crontabs: [dump]

checks:
  ready: {run: pg_isready, retries: 5, interval: 2s}
