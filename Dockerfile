FROM python:3.11-slim
# Runs record the commit of /recipes, which belongs to another user when it is mounted.
RUN apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/* \
 && git config --system safe.directory /recipes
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
