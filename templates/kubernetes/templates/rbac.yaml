{{ .Files.Get "rbac.yaml" }}
