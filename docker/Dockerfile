# The CLI alone. It simulates, or drives the toolchain through the engine that DOCKER_HOST names.
#   docker build -f docker/Dockerfile -t npuflow .
ARG BASE=python:3.11-slim
FROM ${BASE}
COPY pyproject.toml README.md /src/
COPY npuflow /src/npuflow
RUN python3 -m venv /opt/npuflow \
 && /opt/npuflow/bin/pip install --quiet --no-cache-dir /src \
 && rm -r /src
ENV PATH=/opt/npuflow/bin:/usr/local/bin:/usr/bin:/bin NPUFLOW_CACHE_DIR=/work/.npuflow-cache
WORKDIR /work
ENTRYPOINT ["npuflow"]
CMD ["--help"]
