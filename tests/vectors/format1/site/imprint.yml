name: vectors
expires: 36500d
