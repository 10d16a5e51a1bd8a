ARG BASE=python:3.11-slim
ARG GO=golang:1.26.8

FROM ${GO} AS adapter
ENV CGO_ENABLED=0
WORKDIR /opt/source
COPY karpenter ./
RUN go build -ldflags=-s -o /opt/tenon-karpenter .

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /opt/source
RUN python -m venv /opt/tools && python -m venv --without-pip /opt/tenon
COPY requirements.lock requirements-dev.lock ./
RUN /opt/tools/bin/pip install --constraint requirements-dev.lock hatchling
# pip compiles the bytecode now, which a read-only root filesystem would rule out later.
RUN /opt/tools/bin/pip --python /opt/tenon install --no-deps --requirement requirements.lock
COPY . ./
RUN /opt/tools/bin/hatchling build --target wheel \
    && /opt/tools/bin/pip --python /opt/tenon install --no-index dist/*.whl

FROM ${BASE}
COPY --from=build /opt/tenon /opt/tenon
COPY --from=adapter /opt/tenon-karpenter /opt/tenon/bin/tenon-karpenter
ENV PATH=/opt/tenon/bin:$PATH HOME=/tmp
USER 65532:65532
EXPOSE 50051
ENTRYPOINT ["tenon"]
CMD ["serve"]
