FROM python:3.12.11-slim-bookworm

ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1

# The sandbox of agents with a workspace.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md /src/
COPY perdure /src/perdure
RUN pip install '/src[anthropic,gateway,mcp,postgres,telemetry]' \
    && useradd --uid 10001 --create-home --home-dir /app perdure

# The folder with your agents, and with your codec if you have one.
ARG APP=examples
COPY --chown=perdure ${APP} /app
WORKDIR /app
USER 10001

ENTRYPOINT ["perdure"]
CMD ["--help"]
