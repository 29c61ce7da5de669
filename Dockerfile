FROM rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN CARGO_PROFILE_RELEASE_STRIP=symbols cargo build --locked --release --bin lanyard
RUN scripts/image/root.sh target/release/lanyard /image

FROM scratch
COPY --from=build /image /
# scripts/image.sh reads the settings below, and expects one line of each.
ENV PATH=/usr/local/bin
# A number, so that kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["/usr/local/bin/lanyard"]
CMD ["serve"]
