FROM python:3.14-slim-trixie

# curl is for the health checks.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl git \
    && rm -rf /var/lib/apt/lists/*

# Importing crisisflow sets these too, but Prefect's and MLflow's servers do not import it.
ENV DO_NOT_TRACK=1 \
    DVC_NO_ANALYTICS=1 \
    GX_ANALYTICS_ENABLED=false \
    HF_HUB_DISABLE_TELEMETRY=1 \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    ORT_DISABLE_TELEMETRY=1 \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PREFECT_SERVER_ANALYTICS_ENABLED=false

COPY . /src
RUN pip install --no-cache-dir uv \
    && uv pip install --system --no-cache --compile-bytecode \
        --constraints /src/constraints.txt "/src[servers]"

# Must be the UID of the workspace's owner, or git rejects the mounted repository. It cannot be 0.
ARG USER_ID=1000
RUN useradd --create-home --no-log-init --uid "$USER_ID" crisisflow
USER crisisflow
WORKDIR /home/crisisflow
CMD ["crisisflow", "--help"]
