# A line for each cluster. The Pulumi stack of the same name deploys it, through this
# kubeconfig context.
dev: {context: dev}
