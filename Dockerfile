FROM rust:1.95-trixie AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin admitd \
 && mkdir /root-fs \
 # Only the binary, the C libraries that it links, and the CAs for outside services.
 && ldd target/release/admitd | grep -o '/[^ ]*' | xargs cp --parents --dereference --target-directory=/root-fs \
 && cp --parents /etc/ssl/certs/ca-certificates.crt /root-fs \
 && cp target/release/admitd /root-fs

FROM scratch
COPY --from=build /root-fs /
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["/admitd"]
CMD ["serve"]
