# Untested: it has passed `docker compose config`, and has not been started.
#   echo "POSTGRES_PASSWORD=$(openssl rand -hex 24)" > deploy/.env
#   docker compose -f deploy/compose.yaml up
# The server prints the link that creates the first admin.

name: watchbill

services:
  watchbill:
    build: {context: .., dockerfile: deploy/Dockerfile}
    environment:
      WATCHBILL_DATABASE: postgres://watchbill:${POSTGRES_PASSWORD:?is needed}@postgres/watchbill
    ports: ["127.0.0.1:7420:7420"]
    depends_on:
      postgres: {condition: service_healthy}
    stop_grace_period: 20s
    restart: unless-stopped

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: watchbill
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?is needed}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, watchbill]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  postgres:
