files:
  /etc/apt/sources.list.d/backports.list:
    content: "deb https://deb.debian.org/debian ${debian:codename}-backports main\n"
    early: true
