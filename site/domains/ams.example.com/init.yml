parameters:
  timezone: Europe/Amsterdam
  ntp: {servers: [ntp1.ams.example.com]}
