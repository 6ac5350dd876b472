# The stand-in for nodes fails this tag, so the canary is rolled back and the other seed never sees it.
apiVersion: core.gardener.cloud/v1
kind: ControllerDeployment
metadata: {name: agent}
helm:
  path: ./chart
  values:
    image: {tag: broken}
