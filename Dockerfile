# The image of the agent and the controller: the static binary, and the CA
# certificates with which it fetches remote sources.
# BUILDER must have Go, a shell and those certificates.
ARG BUILDER=golang:1.26
FROM $BUILDER AS build
ARG VERSION=0.0.0-dev
WORKDIR /src
COPY go.mod go.sum ./
COPY cmd cmd
COPY pkg pkg
COPY systemd systemd
COPY templates templates
RUN CGO_ENABLED=0 go build -buildvcs=false -tags grpcnotrace -o /out/mcagent \
    -ldflags "-s -w -X github.com/mcagent/mcagent/pkg/internal/version.release=$VERSION" ./cmd/mcagent

FROM scratch
LABEL org.opencontainers.image.source=https://github.com/mcagent/mcagent \
      org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/mcagent /usr/bin/mcagent
ENTRYPOINT ["/usr/bin/mcagent"]
