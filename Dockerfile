FROM python:3.13-slim

RUN useradd --uid 10001 --create-home stanward && install -d -o stanward /opt/stanward /scratch
ENV STANWARD_CACHE=/opt/stanward

COPY pyproject.toml README.md /source/
COPY client /source/client
COPY core /source/core
COPY migrations /source/migrations
COPY service /source/service
COPY stan /source/stan
COPY workers /source/workers
RUN pip install --no-cache-dir /source && rm -r /source

USER 10001
WORKDIR /home/stanward
# Installs CmdStan from conda-forge and compiles every model, so that workers need no network.
RUN python -m stanward_workers.compile_cache && rm -rf ~/.cache

EXPOSE 8000
CMD ["stanward", "serve", "--host", "0.0.0.0"]
