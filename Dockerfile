# An image with Python 3.11 or newer, its venv module, libstdc++ for NumPy, and glibc 2.28 or newer.
# Not Alpine: cel-expr-python has no wheel for musl.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY manifests manifests
COPY operator operator
# pip compiles the bytecode now, which a read-only root could not keep later.
RUN python3 -m venv /opt/berth \
 && /opt/berth/bin/pip install --no-cache-dir --constraint constraints.txt . \
 && /opt/berth/bin/pip uninstall --yes pip setuptools
# A base that lacks a shared library should fail here, not in the cluster.
RUN /opt/berth/bin/python -c "import numpy"

FROM ${BASE}
COPY --from=build /opt/berth /opt/berth
# kopf asks for the user's name, and the UID has no entry in /etc/passwd.
ENV PATH=/opt/berth/bin:$PATH USER=berth PYTHONUNBUFFERED=1
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["berth"]
CMD ["run"]
