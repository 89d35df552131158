files:
  /etc/nginx/sites-enabled/default: {absent: true}
