#!/bin/sh
# Builds a .deb, an .rpm and a tarball for each of $ARCHES into $DIST. Run it
# through `make package`. With $BINARY set, that file is packaged and not built.
set -eu
: "${VERSION:?}" "${ARCHES:?}" "${DIST:?}" "${NFPM:?}" "${TAGS:?}" "${LDFLAGS:?}" "${GO:=go}" "${FORMATS:=deb rpm tar}"
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export VERSION SOURCE_DATE_EPOCH
umask 022

mkdir -p "$DIST"
dist=$(cd "$DIST" && pwd)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
usr=$stage/usr

"$GO" run ./docs/gen -share "$usr/share"
gzip -9n "$usr"/share/man/man1/*
install -D -m 644 -t "$usr/lib/systemd/system" systemd/mcagent.service systemd/mcagent-watch.service systemd/mcagent-server.service
install -D -m 644 -t "$usr/share/mcagent" templates/examples/settings.yaml templates/kubernetes/files/alerts.yaml templates/kubernetes/files/dashboard.json templates/mcagent.schema.json
install -D -m 644 -t "$usr/share/doc/mcagent" LICENSE
cp packaging/nfpm.yaml packaging/p*.sh "$stage"

for arch in $ARCHES; do
	if [ -n "${BINARY:-}" ]; then
		install -D "$BINARY" "$usr/bin/mcagent"
	else
		GOOS=linux GOARCH=$arch "$GO" build -tags "$TAGS" -ldflags "$LDFLAGS" -o "$usr/bin/mcagent" ./cmd/mcagent
	fi
	for format in $FORMATS; do
		if [ "$format" = tar ]; then
			tar -C "$usr" --sort=name --owner=0 --group=0 --mtime="@$SOURCE_DATE_EPOCH" \
				-czf "$dist/mcagent_${VERSION}_linux_$arch.tar.gz" bin lib share
		else
			(cd "$stage" && ARCH=$arch "$NFPM" package --packager "$format" --target "$dist/mcagent_${VERSION}_$arch.$format")
		fi
	done
done
cd "$dist"
sha256sum mcagent* >SHA256SUMS
