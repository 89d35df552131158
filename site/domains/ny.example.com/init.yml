parameters:
  timezone: America/New_York
  ntp: {servers: [ntp1.ny.example.com, ntp2.ny.example.com]}
