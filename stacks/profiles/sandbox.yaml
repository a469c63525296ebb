# For local clusters: generated CRDs, so that nothing is downloaded. Leave it off a real cluster.
operators:
  argocd: {crds: open}
  clusterApi: {crds: open}
  flux: {crds: open}
  kanister: {crds: open}
  kargo: {crds: open}
  kubeless: {crds: open}
