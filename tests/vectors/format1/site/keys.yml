# Public keys, written by `imprint keys`. Commit this file.
fleet: "vectors"
threshold: 1
signers:
  "main": "C9oYgdd4g9d2mhegA_IwkHbXXIRVTnHhgN-Jkkrau1Q"
refreshers:
  "main": "GL3HnNtfgUbNsZ3jwsqIet3LTaUq9WSR-8tUo8rHhq4"
recipients:
  "main": "age1whhelsntzflwfewslspkxt5mvy8vr30snk9ex0amn4uxmsut7cnsqftlr7"
sealing: {fingerprint: "25a8843bf812", since: 1}
key_sets:
  - |
    imprint key set
    {"fleet":"vectors","version":1,"signers":["ZZaw_D8GlCxPqiDNJL4IqgDtYr4JBkB-_VlyxDcMEY0"],"threshold":1,"refreshers":["GL3HnNtfgUbNsZ3jwsqIet3LTaUq9WSR-8tUo8rHhq4"]}
    signed ZZaw_D8GlCxPqiDNJL4IqgDtYr4JBkB-_VlyxDcMEY0 Whda3IFgr83HIqOLTNc2D-DzDlSn0z3gB9GNmeOMw4qZdGHPM4CKgwrWfQeB2cSlTWaEhKtGJGzXvsEHIGOhDg
  - |
    imprint key set
    {"fleet":"vectors","version":2,"previous":"98e1c5dae8ac175235421ab0e48ead8385533a225aa80d26ff2f1ef31faacd62:319","signers":["C9oYgdd4g9d2mhegA_IwkHbXXIRVTnHhgN-Jkkrau1Q"],"threshold":1,"refreshers":["GL3HnNtfgUbNsZ3jwsqIet3LTaUq9WSR-8tUo8rHhq4"]}
    signed C9oYgdd4g9d2mhegA_IwkHbXXIRVTnHhgN-Jkkrau1Q 3NHH0ylbocggq3N9rZWkKy4ZApiGdJsSfvTVfWOY4r_guwC6WGwBVgdIy2hZJertt8LRyyYUJLTziVx0PtxNCw
    signed ZZaw_D8GlCxPqiDNJL4IqgDtYr4JBkB-_VlyxDcMEY0 yJX6IxSVSn17YbzOoyb73r5ZAlEIrHISCf7Dw9NEIRo5XfLCsW2wYgfPINYzBTr3xeSgSlpv-eD7CnrimktvAQ
