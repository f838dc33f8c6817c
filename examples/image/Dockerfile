# docker build --build-arg RECONCILER=https://github.com/OWNER/pi-reconciler -t pi .
# docker run -it -v "$PWD":/workspaces/app -v ~/.keys/anthropic:/run/secrets/anthropic:ro pi

# This stage has no Node, so the apply fetches one into the home folder.
FROM python:3.12-bookworm AS build
ARG RECONCILER
RUN pip install --no-cache-dir "pi-reconciler[node] @ git+${RECONCILER}"
ENV HOME=/build
COPY . /profile
RUN reconcile -f /profile --host image && rm -rf /build/.cache /build/.npm

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates git ripgrep fd-find \
    && rm -rf /var/lib/apt/lists/* && useradd --create-home dev
COPY --from=build --chown=dev:dev /build /home/dev
USER dev
ENV PATH=/home/dev/.local/bin:$PATH
WORKDIR /workspaces/app
CMD ["pi"]
