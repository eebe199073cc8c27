# One image plays every role. It holds the static muster, and the authorities' certificates for S3.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /image/usr/local/bin/muster ./cmd/muster \
	&& install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
	&& install -D -m 644 LICENSE /image/usr/share/doc/muster/LICENSE \
	&& install -d -m 1777 /image/tmp

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin HOME=/tmp
USER 65532:65532
WORKDIR /tmp
ENTRYPOINT ["muster"]
