# docker compose up --detach --wait, then set AMQP_URL=amqp://127.0.0.1
# The management page is at http://127.0.0.1:15672, user guest, password guest.
services:
  rabbitmq:
    image: rabbitmq:${RABBITMQ_VERSION:-4.2.5}-management
    ports:
      - '127.0.0.1:5672:5672'
      - '127.0.0.1:15672:15672'
    healthcheck:
      # Not as root, which could create the Erlang cookie first and lock the broker out of it.
      test: ['CMD', 'gosu', 'rabbitmq', 'rabbitmq-diagnostics', '--quiet', 'check_port_connectivity']
      interval: 5s
      timeout: 20s
      retries: 24
