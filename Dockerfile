# The worker and the dashboard. docs/operating.md says how to add your project's toolchain.
ARG PYTHON_IMAGE=python:3.12.11-slim-bookworm

# tests/containers/test_files.py runs this stage's steps outside Docker, so keep them to plain COPY and RUN.
FROM ${PYTHON_IMAGE} AS build
WORKDIR /src
RUN python3 -m venv /opt/treadle
COPY requirements.lock ./
RUN /opt/treadle/bin/pip install --require-hashes --requirement requirements.lock
COPY pyproject.toml README.md LICENSE ./
COPY treadle ./treadle
RUN /opt/treadle/bin/pip install --no-deps .

FROM ${PYTHON_IMAGE}
# Give it the owner of the repositories that you mount, or git refuses to push to them.
ARG TREADLE_UID=1000
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates git make openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid "${TREADLE_UID}" treadle \
    && install --directory --owner treadle --group treadle --mode 700 /var/lib/treadle /repos
COPY --from=build /opt/treadle /opt/treadle
# Only the command goes on PATH, so that a project's `python` and `pip` are not treadle's.
RUN ln --symbolic /opt/treadle/bin/treadle /usr/local/bin/treadle
ENV TREADLE_HOME=/var/lib/treadle PYTHONUNBUFFERED=1
USER treadle
WORKDIR /repos
ENTRYPOINT ["treadle"]
CMD ["worker"]
