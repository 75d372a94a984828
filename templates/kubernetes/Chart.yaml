# This directory is both a Helm chart and a kustomization. The chart's templates
# read the plain manifests beside this file, so each object is written once.
apiVersion: v2
name: mcagent
description: Keeps each node of a cluster on its MachineConfigs.
version: 0.1.0
appVersion: dev
kubeVersion: '>=1.32.0-0'
