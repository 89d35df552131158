description: Nightly sales reports. Several environments can run them on one machine
owner: data

parameters:
  reports: {dir: "/srv/reports/${host:environment}"}

dirs:
  "${reports:dir}": {mode: 0750, keep: true}

files:
  "${reports:dir}/databases": {source: databases.j2}

crontabs: [nightly]
uses: ["reports:dir"]
