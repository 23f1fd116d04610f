# The operator's image, which is also the default for worker Pods. hack/image builds one with the same user and
# paths where there is no registry.

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked && hack/notices >THIRD-PARTY-NOTICES

# hack/tools pins the agent programs, and the Node.js that two of them need, to the versions that the tests run.
FROM mambaorg/micromamba:2-debian12-slim AS agents
USER root
WORKDIR /src
COPY hack/tools hack/tools
RUN hack/tools agents

FROM debian:bookworm-slim AS base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        bash-static ca-certificates git openssh-client procps python3 ripgrep \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 65532 agent \
    && useradd --uid 65532 --gid 65532 --create-home --shell /bin/bash agent
COPY --from=agents /src/target/tools /opt/agents
RUN ln -s /opt/agents/bin/* /usr/local/bin/
COPY --from=build /src/target/release/agentflow /usr/local/bin/agentflow
COPY --from=build /src/docs /src/LICENSE /src/THIRD-PARTY-NOTICES /usr/share/doc/agentflow/
ENV LANG=C.UTF-8

# The default image of `docker` targets: docker build --target all-agents -t agentflow-agents:latest .
FROM base AS all-agents
RUN apt-get update \
    && apt-get install --yes --no-install-recommends docker.io iptables libnss-wrapper \
    && rm -rf /var/lib/apt/lists/*
COPY hack/agents-entrypoint /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/agents-entrypoint"]
CMD ["bash"]

FROM base
ENV HOME=/home/agent
USER 65532:65532
WORKDIR /home/agent
ENTRYPOINT ["/usr/local/bin/agentflow"]
