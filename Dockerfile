# docker build -t sameseed .                        the CPU image
# docker build -t sameseed:cuda --target cuda .     with the CUDA back end; run it with --gpus all

FROM debian:12-slim AS build-cpu
WORKDIR /src
COPY . .
RUN scripts/build-deb

FROM nvidia/cuda:12.8.1-devel-ubuntu24.04 AS build-cuda
WORKDIR /src
COPY . .
RUN SAMESEED_CUDA=ON scripts/build-deb

# The CUDA runtime is in the plug-in, and the container runtime brings the driver.
FROM ubuntu:24.04 AS cuda
COPY --from=build-cuda /src/dist /tmp/dist
RUN apt-get update && apt-get install -y --no-install-recommends /tmp/dist/*.deb \
    && rm -rf /tmp/dist /var/lib/apt/lists/*
# GKE mounts the driver here, and does not tell the loader.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute
ENV SAMESEED_LISTEN=0.0.0.0:50051 SAMESEED_HEALTH_LISTEN=127.0.0.1:50052
USER 65532:65532
EXPOSE 50051
HEALTHCHECK --interval=10s --start-period=30s CMD ["sameseed-server", "--probe", "127.0.0.1:50052"]
ENTRYPOINT ["sameseed-server"]

FROM debian:12-slim AS cpu
COPY --from=build-cpu /src/dist /tmp/dist
RUN apt-get update && apt-get install -y --no-install-recommends /tmp/dist/*.deb \
    && rm -rf /tmp/dist /var/lib/apt/lists/*
ENV SAMESEED_LISTEN=0.0.0.0:50051 SAMESEED_HEALTH_LISTEN=127.0.0.1:50052
USER 65532:65532
EXPOSE 50051
HEALTHCHECK --interval=10s --start-period=30s CMD ["sameseed-server", "--probe", "127.0.0.1:50052"]
ENTRYPOINT ["sameseed-server"]
