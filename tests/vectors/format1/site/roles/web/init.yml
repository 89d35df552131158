packages: [nginx]
files: {/etc/gone: {absent: true}, /etc/link: {link: motd}, /etc/key: {content: "${token}"}}
dirs: {/srv/web: {mode: 0750}}
parameters:
  token: !secret YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBDcFRqNU1mSzkxWjVBaW9NSzZaZ0hqcWw3WjJjZEpQSUQ5ZDVtVzVValRrClcvQ0ZNVUpDWnpaM2U5ekZraFlvd2VCaE1sQVhOK2JUdThCK05jN0xGaDQKLT4gUWF9SzdsLWdyZWFzZSBaTn5vbj1bVyBXMXIgWExmClpCdGpMU2ZiZGRBNUtscHZ3QQotLS0gK1ZsMnFsZTRTMkVJUytNNEFlb05BNWZaUUdMWFRLSnMwVVZ1WUVRVXd3awr34p7LccdDg/juYDbXRUKGAHH5MbE17FaoV2FuCrZEc3VXVxfDJI/B
