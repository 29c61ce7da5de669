FROM rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN CARGO_PROFILE_RELEASE_STRIP=symbols cargo build --locked --release --bin lanyard
# The binary, the libraries that it links to, and the roots for hooks on HTTPS.
RUN install -D target/release/lanyard /image/usr/local/bin/lanyard \
 && ldd target/release/lanyard > /tmp/libraries \
 && grep -o '/[^ ]*' /tmp/libraries > /tmp/files \
 && xargs -a /tmp/files cp --parents --dereference -t /image /etc/ssl/certs/ca-certificates.crt

FROM scratch
COPY --from=build /image /
# A number, so that kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["/usr/local/bin/lanyard"]
CMD ["serve"]
