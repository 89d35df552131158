description: The team's handbook, as static pages
owner: storefront

dirs:
  /srv/handbook: {source: pages/, atomic: true}
