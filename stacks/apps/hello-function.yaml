apiVersion: kubeless.io/v1beta1
kind: Function
metadata:
  name: hello
spec:
  runtime: python3.8
  handler: hello.handler
  function: |
    def handler(event, context):
        return "hello from ${cluster.name}"
