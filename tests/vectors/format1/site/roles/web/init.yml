packages: [nginx]
files: {/etc/gone: {absent: true}, /etc/link: {link: motd}, /etc/key: {content: "${token}"}}
dirs: {/srv/web: {mode: 0750}}
parameters:
  token: !secret YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBkTVJQTDc2M0puWmlCR3JiTDY1T3ljWUlnNlZTcWMxSkx1ZEtjRlNoL2xZCnN0RkZ3SVRHSUwyVFBNSnRpUXpjU1JRR1FwQ3NMc1Jja1haenpqT2Nuem8KLT4gdDEtZ3JlYXNlIFNdOF0hQSBhUjY2ZyBxSDZGMl8gUm4KVThQMmZsenhSUVBHbHFjWkFBCi0tLSBheXB5R0tQcnlkejdJcGxqMU42OXd5YlhYOFNhOW90UU5hdkw3SkRtcG1vCjAYcR7uMK4h6b+gZ+C4BPdPnMbZdnRFMypaxjWfnBQEL7fVFBaYowI=
