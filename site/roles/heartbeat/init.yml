description: Logs a line each minute, so that the log server notices a silent machine
owner: operations

variables:
  "heartbeat:seconds": {type: int, default: 60, min: 1}

services:
  heartbeat: {unit: heartbeat.service.j2}
