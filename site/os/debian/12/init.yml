parameters:
  debian: {codename: bookworm}
  postgres: {package: postgresql-15, service: postgresql, config_dir: /etc/postgresql/15/main/conf.d}
