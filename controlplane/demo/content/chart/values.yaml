image:
  tag: v1
logLevel: info
