# A tag such as v1.2.3 publishes the packages, the image and their checksums.
name: release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: write

jobs:
  release:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: make test
      - name: Build the packages
        run: make package VERSION="${GITHUB_REF_NAME#v}"
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Build the image, as an OCI archive for both architectures
        run: |
          version=${GITHUB_REF_NAME#v}
          docker buildx build --platform linux/amd64,linux/arm64 --build-arg VERSION="$version" \
            --tag "mcagent:$version" --output "type=oci,dest=dist/mcagent_${version}_image.tar" .
      - name: Write the checksums
        working-directory: dist
        run: sha256sum mcagent* >SHA256SUMS
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
