FROM python:3.14-slim
WORKDIR /app
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 NUMBA_CACHE_DIR=state/kernels RECBOOK_MODEL=state/model.zip

# Of the dependencies that pyproject.toml declares, only those that the API loads.
COPY pins.txt ./
RUN pip install --constraint pins.txt numba numpy scipy pandas psutil threadpoolctl cloudpickle tqdm fastapi uvicorn httptools

COPY pyproject.toml README.md LICENSE serve.py ./
COPY lib lib
RUN pip install --no-deps .
RUN install -d -o 10001 state

USER 10001
RUN python -c "from recbook.ai316.api.model import compile_kernels; compile_kernels()"

EXPOSE 5002
HEALTHCHECK --interval=15s --timeout=5s --start-period=90s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:5002/health')"]
CMD ["uvicorn", "serve:app", "--host", "0.0.0.0", "--port", "5002", "--no-access-log"]
