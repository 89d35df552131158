parameters:
  shop: {domain: shop.example.com}
assign:
  web: ["web*"]
  # Reports for both environments run on one machine.
  reports: [reports1]
