# Public keys, written by `imprint keys`. Commit this file.
fleet: "vectors"
threshold: 1
signers:
  "main": "Jv7lYQOAY_0Ehh55TKCDbwIQQKghvx4-3aahxCB1zMA"
refreshers:
  "main": "d0e9iFA2QYa_tFaERLzs28kzdGhjNu7eRFGrH5QYm7U"
recipients:
  "main": "age17kyzdtnxumucmahaqvaj73tp8jwvpx342hsc9k6rw3ym25w40sfqepskks"
sealing: {fingerprint: "034555be2821", since: 1}
key_sets:
  - |
    imprint key set
    {"fleet":"vectors","version":1,"signers":["SvfRQf_EuJIlk4MGQXI-WzAtm2Q2sJANE8LUreYC9Dg"],"threshold":1,"refreshers":["d0e9iFA2QYa_tFaERLzs28kzdGhjNu7eRFGrH5QYm7U"]}
    signed SvfRQf_EuJIlk4MGQXI-WzAtm2Q2sJANE8LUreYC9Dg JDk4x2tvOQV8W2Vs4q_yUIGgzI-N7KCHm7oawF0VPU_njhTQq6CEMjElBLcGQJt3A8T4qGjQrDulNu3dRoCHDw
  - |
    imprint key set
    {"fleet":"vectors","version":2,"previous":"9900f2cc2db5c57b57cea437eb5161d2a72376b98cedbb8be61c6b7de772ad9a:319","signers":["Jv7lYQOAY_0Ehh55TKCDbwIQQKghvx4-3aahxCB1zMA"],"threshold":1,"refreshers":["d0e9iFA2QYa_tFaERLzs28kzdGhjNu7eRFGrH5QYm7U"]}
    signed Jv7lYQOAY_0Ehh55TKCDbwIQQKghvx4-3aahxCB1zMA -3ovtUve0B9VNyZWJTN0Bapl5OwV47l7WveDPyPmrHvOSHhu4MZBhikXA1Vo4ozGyr5mb5pba-Hni8QuWrmyBw
    signed SvfRQf_EuJIlk4MGQXI-WzAtm2Q2sJANE8LUreYC9Dg zIj2LycIKlSrjthZAYoLw_siEAAhSTssp9P9Qkf2NO4kw81TfT3nEsmZih8WMR0az8RDOYi00IIwFoHsZFumDQ
