FROM python:3.11.14-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY corral corral
COPY workflows workflows
COPY activities activities
COPY starter starter
RUN python -m venv /venv \
    && /venv/bin/pip install --no-cache-dir --constraint constraints.txt ".[postgres]"

FROM python:3.11.14-slim-bookworm
RUN useradd --uid 10001 --create-home corral
COPY --from=build /venv /venv
ENV PATH=/venv/bin:$PATH PYTHONUNBUFFERED=1 CORRAL_APP=corral.starter.demo.shop
WORKDIR /app
COPY worker.py deploy/stock_shop.py ./
# Copy or install your own app here, and name it in CORRAL_APP.
USER 10001
CMD ["python", "worker.py"]
