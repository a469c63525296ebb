apiVersion: cr.kanister.io/v1alpha1
kind: Blueprint
metadata: {name: dump, namespace: payments-db}
actions:
  backup:
    phases:
      - name: dump
        func: KubeTask
        args:
          image: ghcr.io/kanisterio/kanister-tools:0.119.0
          command: [sh, -c, "echo backing up {{ .Deployment.Name }}"]
          podOverride:
            securityContext:
              runAsNonRoot: true
              runAsUser: 1000
              seccompProfile: {type: RuntimeDefault}
            containers:
              - name: container
                securityContext:
                  allowPrivilegeEscalation: false
                  capabilities: {drop: [ALL]}
