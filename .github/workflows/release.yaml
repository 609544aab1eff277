# Publishes the image, the chart and the binaries of a tag such as v0.2.0.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
env:
  REGISTRY: ghcr.io
jobs:
  version:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - name: The tag must be the version of the crates and of the chart
        run: |
          grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          grep -Fx "appVersion: ${GITHUB_REF_NAME#v}" manifests/chart/Chart.yaml

  build:
    needs: version
    permissions:
      contents: read
      packages: write
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-22.04}
          - {arch: arm64, runner: ubuntu-22.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Build the program, and pack it under its own name and that of the kubectl plugin
        run: |
          cargo build --profile dist --locked --bin admitd
          mkdir archive
          cp target/dist/admitd LICENSE archive
          ln -s admitd archive/kubectl-admitd
          tar -czf "admitd-linux-$ARCH.tar.gz" -C archive admitd kubectl-admitd LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: admitd-${{ matrix.arch }}
          path: admitd-linux-*.tar.gz
      - uses: docker/login-action@v3
        with:
          registry: ${{ env.REGISTRY }}
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Push the image of this architecture
        run: |
          image="$REGISTRY/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCH"
          docker build --tag "$image" .
          docker push "$image"

  publish:
    needs: build
    permissions:
      contents: write
      packages: write
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: release
          merge-multiple: true
      - uses: docker/login-action@v3
        with:
          registry: ${{ env.REGISTRY }}
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Join the images, and push a chart that names them
        run: |
          repository="$REGISTRY/${GITHUB_REPOSITORY,,}"
          image="$repository:${GITHUB_REF_NAME#v}"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          sed -i "s|^  repository: admitd\$|  repository: $repository|" manifests/chart/values.yaml
          helm package manifests/chart --destination release
          helm push release/admitd-*.tgz "oci://$REGISTRY/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          (cd release && sha256sum -- * > ../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md release/* SHA256SUMS
