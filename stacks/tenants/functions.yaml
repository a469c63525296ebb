# A Kubeless of its own, with its own registry login.
owners: {groups: [functions-admins]}
editors: {groups: [functions-developers]}
podSecurity: baseline # Kubeless function pods cannot meet restricted
operators:
  kubeless:
    registry:
      url: https://registry.example/v2/
      username: functions
      password: {secret: functionsRegistryPassword}
manifests: [apps/hello-function.yaml]
