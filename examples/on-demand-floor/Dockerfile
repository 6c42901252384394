# Berth's image, with this plugin installed as a package.
ARG BERTH=berth
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
COPY pyproject.toml on_demand_floor.py /src/
RUN python3 -m venv /build && /build/bin/pip install --no-cache-dir --target /plugins /src

FROM ${BERTH}
COPY --from=build /plugins /plugins
ENV PYTHONPATH=/plugins
