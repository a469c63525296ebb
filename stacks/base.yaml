# Applies to every cluster.
format: 1

platformAdmins: {groups: [platform-admins]}

tenantDefaults:
  quota: {requests.cpu: 4, requests.memory: 8Gi}

apiServer: {cidrs: [10.0.0.0/24], port: 6443}
