# Deploys what is merged. It starts once the repository has the variable PULUMI_BACKEND_URL.
name: tenantry deploy

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

# A deploy is never cancelled: the next one waits for it.
concurrency:
  group: tenantry-deploy
  cancel-in-progress: false

jobs:
  deploy:
    if: vars.PULUMI_BACKEND_URL != '' && github.ref == 'refs/heads/main'
    runs-on: ubuntu-latest
    environment: deploy
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          pulumi: "true"
          kubeconfig: ${{ secrets.KUBECONFIG }}
      - name: Check
        run: tenantry check
      - name: Deploy
        env:
          PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
        run: tenantry up --yes
