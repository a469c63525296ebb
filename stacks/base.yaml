# Applies to every cluster.
format: 1

platformAdmins: {groups: [platform-admins]}

# The API server's own addresses, which controllers may connect to.
apiServer: {cidrs: [10.0.0.0/24], port: 6443}

tenantDefaults:
  quota: {requests.cpu: 4, requests.memory: 8Gi}

addons:
  priorities: {manifests: [addons/priorities.yaml]}

locked: [addons.priorities]
