# The binary is compiled here, or with SOURCE=local taken from `make up`, which pulls nothing.
ARG SOURCE=compiled

FROM golang:1.26 AS compiled
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN make image-files

FROM scratch AS local
COPY bin/image/ /src/bin/image/

FROM ${SOURCE} AS files

FROM scratch
COPY --from=files /src/bin/image/sluice /sluice
# A new volume takes its owner from the directory that it is mounted on.
COPY --from=files --chown=65532:65532 /src/bin/image/volumes/ /
USER 65532:65532
ENV SLUICE_DATA_DIR=/data
EXPOSE 5672 15672
ENTRYPOINT ["/sluice"]
CMD ["serve"]
