# Installs mcagent on a cluster: kubectl apply -k templates/kubernetes
# It changes no node until a pool selects one. pools/ has pools for kubeadm.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- crds.yaml
- namespace.yaml
- rbac.yaml
- admission.yaml
- agent.yaml
- controller.yaml
# To use the image from your own registry, add newName and newTag here.
images:
- name: localhost/mcagent
  newTag: dev
