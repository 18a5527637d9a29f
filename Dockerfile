# Caddy with this module, built from the checkout. This file is untested: the
# project's checks run the same xcaddy command, but not in Docker.
ARG CADDY_VERSION=2.11.9

FROM caddy:${CADDY_VERSION}-builder AS builder
COPY . /src/caddy-robots
RUN xcaddy build --with github.com/caddyrobots/caddy-robots@v0.0.0=/src/caddy-robots --output /usr/bin/caddy

FROM caddy:${CADDY_VERSION}
COPY --from=builder /usr/bin/caddy /usr/bin/caddy
