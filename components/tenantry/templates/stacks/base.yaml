# Holds for every cluster. Profiles, clusters and tenants say only what differs.
tenantDefaults:
  podSecurity: restricted
  quota: {requests.cpu: 4, requests.memory: 8Gi}
