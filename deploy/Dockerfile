# Untested: no container engine has built it. From the root of a clone:
#   docker build -f deploy/Dockerfile -t watchbill .

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN make build

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 7420 watchbill \
    && install -d -o watchbill -m 700 /data
COPY --from=build /src/target/release/watchbill /usr/local/bin/
USER 7420
ENV WATCHBILL_LISTEN=0.0.0.0:7420 XDG_DATA_HOME=/data
VOLUME /data
EXPOSE 7420
ENTRYPOINT ["watchbill"]
CMD ["serve"]
