owners: {groups: [payments-admins]}
editors: {groups: [payments-developers]}
labels: {cost-center: 0420}
namespaces:
  payments: {}
  payments-db:
    quota: {requests.memory: 64Gi}
