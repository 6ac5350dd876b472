# It passes the canary, soaks there, and then reaches the other seed.
apiVersion: core.gardener.cloud/v1
kind: ControllerDeployment
metadata: {name: agent}
helm:
  path: ./chart
  values:
    image: {tag: v2}
