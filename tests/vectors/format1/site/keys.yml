# Public keys, written by `imprint keys`. Commit this file.
fleet: "vectors"
threshold: 1
signers:
  "main": "b1-2sv0dE7G4J2hbOETcQUdZOkHM-apRh8GuBZ6VH24"
refreshers:
  "main": "cPEzlgPvAj36SUdsaEzCtaBsYxSbKyTmDveTGeWLoc0"
recipients:
  "main": "age1r5mm9e5f4vmz66xzrdp95zj8uelwl44shaxwfy4g78ceve23af7qxfcxtg"
sealing: {fingerprint: "9101829309ee", since: 1}
key_sets:
  - |
    imprint key set
    {"fleet":"vectors","version":1,"signers":["3pMBX7xnYDmSI0ELzweMATJ8PxVLhiRhP9Rdnf-Rdac"],"threshold":1,"refreshers":["cPEzlgPvAj36SUdsaEzCtaBsYxSbKyTmDveTGeWLoc0"]}
    signed 3pMBX7xnYDmSI0ELzweMATJ8PxVLhiRhP9Rdnf-Rdac pZXma-WJPbN0ys0NJ-L8cicUreV0MlxpVDM0hSQfl34VgMIzVFYbADe4PmCHOt80xGIuCjAG_Eozsxp1fy2PDA
  - |
    imprint key set
    {"fleet":"vectors","version":2,"previous":"9b7f1f45614c3b7fdce7fff2f0b1ffe3228aea999b4d87b61686b241f1aba996:319","signers":["b1-2sv0dE7G4J2hbOETcQUdZOkHM-apRh8GuBZ6VH24"],"threshold":1,"refreshers":["cPEzlgPvAj36SUdsaEzCtaBsYxSbKyTmDveTGeWLoc0"]}
    signed b1-2sv0dE7G4J2hbOETcQUdZOkHM-apRh8GuBZ6VH24 IgyZ6a-ap7zx9bePgt8ITVjcnQlRiPFHvuReGhjhK0Ovt99lSNncEVMe49OM38cnAOcWnSlAWW4Eva4A7bEZAA
    signed 3pMBX7xnYDmSI0ELzweMATJ8PxVLhiRhP9Rdnf-Rdac IRSp4A1adJyctii-y8mjf_w8pZrDHi53-FkL-D7yvylIsrY8uW4qPKnef6AIG7l2IyX0KKfgE9s9TUuGIDcRDA
