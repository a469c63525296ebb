# A Flux of its own. Every cluster syncs the same folder, with its own deploy key and variables.
owners: {groups: [storefront-admins]}
limits:
  hostnames: ["*.shop.example.com"]
  priorityClasses: [customer-facing]
network:
  egress:
    git: {cidrs: [203.0.113.0/24], ports: [22]}
    payments: {namespace: payments, ports: [8443]}
operators:
  flux:
    repository:
      url: ssh://git@git.example.com/storefront/deploy
      deployKey: {secret: storefrontDeployKey}
      knownHosts: git.example.com ssh-ed25519 AAAAC3Nza...
    path: ./apps
    variables: {CLUSTER: "${cluster.name}", REGION: "${vars.region}"}
