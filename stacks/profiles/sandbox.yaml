# For local clusters: generated CRDs, so that nothing is downloaded. Leave it off a real cluster.
operators:
  kubeless: {crds: open}
