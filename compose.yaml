services:
  api:
    build: .
    ports:
      - "${RECBOOK_PUBLISH:-127.0.0.1}:5002:5002" # RECBOOK_PUBLISH=0.0.0.0 opens the port to other machines
    environment:
      RECBOOK_PUBLISH: ${RECBOOK_PUBLISH:-127.0.0.1}
    volumes:
      - state:/app/state # the models, and the compiled kernels
    restart: unless-stopped

volumes:
  state:
