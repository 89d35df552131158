name: example-shop
poll: {every: 5m}
