parameters:
  postgres: {max_connections: 400}
