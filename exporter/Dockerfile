# From the repository's root: docker build --file exporter/Dockerfile --tag dramatiq-qmon .
FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/qmon && /opt/qmon/bin/pip install --no-cache-dir "/source[all]"

FROM python:3.13-slim
COPY --from=build /opt/qmon /opt/qmon
ENV PATH=/opt/qmon/bin:$PATH
USER 65534:65534
EXPOSE 19191
HEALTHCHECK CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:19191/healthz')"]
ENTRYPOINT ["qmon-exporter", "--listen", "0.0.0.0:19191"]
