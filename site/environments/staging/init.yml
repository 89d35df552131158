parameters:
  shop: {domain: staging.shop.example.com}
assign:
  web: ["web*"]
  reports: [reports1]
