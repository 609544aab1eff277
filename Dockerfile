FROM rust:1.95-trixie AS build
WORKDIR /src
COPY . .
RUN cargo build --profile dist --locked --bin admitd && image/root-fs.sh target/dist/admitd /root-fs

# image/config.json says the same to `make image`.
FROM scratch
COPY --from=build /root-fs /
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["/admitd"]
CMD ["serve"]
