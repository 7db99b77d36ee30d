FROM python:3.14-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl haproxy libgomp1 \
    && rm -rf /var/lib/apt/lists/*

COPY . /opt/fraudops
RUN pip install --no-cache-dir --constraint /opt/fraudops/constraints.txt \
    '/opt/fraudops[boosters,postgres]'

# The owner of the workspace on the host, since the containers write to it.
ARG UID=1000
RUN useradd --create-home --uid "$UID" fraudops \
    && install --directory --owner fraudops /workspace /artifacts
USER fraudops
WORKDIR /workspace
