# From the repository's root: docker build -f deploy/Dockerfile -t streamer .
FROM python:3.11-slim-bookworm AS build
COPY pyproject.toml README.md /src/
COPY streamer /src/streamer
ARG EXTRAS=msk,parquet,protobuf
RUN python -m venv /opt/streamer \
    && /opt/streamer/bin/pip install --no-cache-dir "/src[$EXTRAS]"

FROM python:3.11-slim-bookworm
COPY --from=build /opt/streamer /opt/streamer
# Kernels are cached for one CPU model. Naming a portable one lets the cache that is built here
# serve every machine that runs the image.
ARG CPU=generic
ENV PATH=/opt/streamer/bin:$PATH \
    STREAMER_CACHE_DIR=/opt/streamer/kernels \
    NUMBA_CPU_NAME=$CPU \
    NUMBA_CPU_FEATURES=""
RUN streamer compile \
    && chmod -R a+rX /opt/streamer/kernels \
    && useradd --uid 10001 --user-group --home-dir /var/lib/streamer --shell /usr/sbin/nologin streamer \
    && install -d -o streamer -g streamer -m 700 /var/lib/streamer
USER 10001:10001
# The build fails here if a run in the finished image would still have to compile.
RUN streamer compile --check
WORKDIR /var/lib/streamer
VOLUME /var/lib/streamer
EXPOSE 9712
ENTRYPOINT ["streamer"]
CMD ["--help"]
