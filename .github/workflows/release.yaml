# Publishes a version tag: the image and the chart to this repository's packages,
# and the binaries, image archives and chart to a release.
name: release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    # The Dockerfile's Debian, whose libraries go into the image.
    container: rust:1.95-bookworm
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
      CARGO_PROFILE_RELEASE_STRIP: symbols
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: cargo build --locked --release --bin lanyard
      - name: Check that the tag is the binary's version
        run: test "$(target/release/lanyard --version)" = "lanyard ${GITHUB_REF_NAME#v}"
      - name: Pack the binary and the image
        run: |
          version=${GITHUB_REF_NAME#v}
          mkdir dist
          tar -czf "dist/lanyard-$version-linux-$ARCHITECTURE.tar.gz" LICENSE -C target/release lanyard
          scripts/image.sh target/release/lanyard "lanyard:$version-$ARCHITECTURE" "dist/lanyard-$version-image-$ARCHITECTURE.tar"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.architecture }}
          path: dist
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Name the version and the image, and log in
        run: |
          registry=ghcr.io
          echo "VERSION=${GITHUB_REF_NAME#v}" >>"$GITHUB_ENV"
          echo "IMAGE=$registry/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
          docker login "$registry" --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
      - name: Push the image
        run: |
          for architecture in amd64 arm64; do
            docker load --input "dist/lanyard-$VERSION-image-$architecture.tar"
            docker tag "lanyard:$VERSION-$architecture" "$IMAGE:$VERSION-$architecture"
            docker push "$IMAGE:$VERSION-$architecture"
          done
          docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION-"{amd64,arm64}
      # The runner has Helm, which falls back on Docker's login.
      - name: Push the chart, with that image as its default
        run: |
          sed -i "s|^image: .*|image: $IMAGE:$VERSION|" deploy/chart/values.yaml
          helm package deploy/chart --version "$VERSION" --app-version "$VERSION" --destination dist
          helm push "dist/lanyard-$VERSION.tgz" "oci://$IMAGE/charts"
      - name: Create the release
        run: |
          cp deploy/crds.yaml dist
          (cd dist && sha256sum -- * >../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/* SHA256SUMS
