FROM python:3.11-slim
RUN useradd --create-home --uid 1000 researcher \
 && install -d -o researcher /state /state/dagster /artifacts /recipes
WORKDIR /app
COPY pyproject.toml constraints.txt README.md ./
COPY event_panel event_panel
RUN pip install --no-cache-dir --constraint constraints.txt ".[dask,postgres]"
COPY --chown=researcher deploy/dagster.yaml /state/dagster/
COPY deploy/workspace.yaml ./
COPY --chown=researcher data_recipes/full_grid.yaml event_panel/data/example.yaml /recipes/
USER researcher
