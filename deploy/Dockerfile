# Untested: no container engine has built it. From the root of a clone:
#   docker build -f deploy/Dockerfile -t watchbill .

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN make build

FROM debian:bookworm-slim
# What command sensors and MCP servers run on. Install your own into an image that starts FROM this one.
ARG PACKAGES="git python3 python3-venv nodejs npm"
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates $PACKAGES \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 7420 --home-dir /data watchbill \
    && install -d -o watchbill -m 700 /data
COPY --from=build /src/target/release/watchbill /usr/local/bin/
USER 7420
ENV WATCHBILL_LISTEN=0.0.0.0:7420 XDG_DATA_HOME=/data
VOLUME /data
EXPOSE 7420
ENTRYPOINT ["watchbill"]
CMD ["serve"]
