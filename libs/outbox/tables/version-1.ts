/**
 * The first version of the tables. A released version never changes: add another.
 *
 * A row of `outbox` is in one of four states:
 * - `ready`: to be sent, in the order of `id`.
 * - `waiting`: to be sent at `retry_at`.
 * - `failed`: given up on.
 * - `held`: behind a row of its key that isn't ready. So the relay passes a blocked key's rows once, not at every poll.
 *
 * The work is in functions, so that each step is one round trip with a cached plan, also through PgBouncer.
 */

/** A queue's statistics are never current, and a plan made while it was empty would scan all of it. */
const PLANNING = `SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan`;
const FUNCTION = `RETURNS text LANGUAGE plpgsql ${PLANNING}`;

/** `s` is the quoted schema. */
export function version1(s: string): string[] {
  return [...tables(s), ...writing(s), ...relaying(s), ...operating(s), ...inbox(s)];
}

function tables(s: string): string[] {
  return [
    `CREATE TABLE ${s}.version (version integer NOT NULL, oldest_supported integer NOT NULL)`,
    `INSERT INTO ${s}.version VALUES (1, 1)`,
    `CREATE TABLE ${s}.outbox (
  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  message_id text NOT NULL,
  order_key text,
  envelope text NOT NULL,
  body bytea NOT NULL,
  created_at timestamptz NOT NULL DEFAULT now(),
  state text NOT NULL DEFAULT 'ready',
  attempts integer NOT NULL DEFAULT 0,
  retry_at timestamptz,
  failed_at timestamptz,
  error text
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = false)`,
    `CREATE INDEX outbox_message_id ON ${s}.outbox (message_id)`,
    `CREATE INDEX outbox_ready ON ${s}.outbox (id) WHERE state = 'ready'`,
    `CREATE INDEX outbox_waiting ON ${s}.outbox (retry_at, id) WHERE state = 'waiting'`,
    `CREATE INDEX outbox_failed ON ${s}.outbox (id) WHERE state = 'failed'`,
    `CREATE INDEX outbox_blocked ON ${s}.outbox (order_key, id) WHERE state <> 'ready'`,
    `CREATE TABLE ${s}.scheduled (
  id bigint GENERATED ALWAYS AS IDENTITY,
  message_id text NOT NULL,
  order_key text,
  envelope text NOT NULL,
  body bytea NOT NULL,
  due_at timestamptz NOT NULL,
  PRIMARY KEY (due_at, id)
)`,
    `CREATE INDEX scheduled_message_id ON ${s}.scheduled (message_id)`,
    `CREATE TABLE ${s}.lease (id integer PRIMARY KEY, holder text, expires_at timestamptz, step bigint NOT NULL DEFAULT 0)`,
    `INSERT INTO ${s}.lease (id) VALUES (1)`,
    `CREATE TABLE ${s}.inbox (
  consumer text NOT NULL,
  message_id text NOT NULL,
  handled_at timestamptz NOT NULL DEFAULT now(),
  PRIMARY KEY (consumer, message_id)
)`,
    `CREATE INDEX inbox_handled_at ON ${s}.inbox (handled_at)`,
  ];
}

/**
 * A key's rows must have ids in commit order. So a deferred trigger numbers them again at the commit, under a lock on the
 * key. It takes all of a transaction's locks at once and in one order, so that two writers can't deadlock on them. Keys
 * share 1,024 locks, which bounds what one transaction needs of the lock table.
 */
function writing(s: string): string[] {
  return [
    `CREATE FUNCTION ${s}.write(p jsonb) ${FUNCTION} AS $body$
DECLARE
  due timestamptz := coalesce(
    to_timestamp((p->>'deliverAt')::float8 / 1000),
    clock_timestamp() + (p->>'delayMs')::float8 * interval '1 millisecond');
  locks integer[] := coalesce(nullif(current_setting('amqp_kit.locks', true), ''), '{}');
  key_lock integer := hashtext(p->>'orderKey') & 1023;
BEGIN
  IF pg_current_xact_id()::text <> p->>'transaction' THEN RETURN 'null'; END IF;
  IF due > clock_timestamp() THEN
    INSERT INTO ${s}.scheduled (message_id, order_key, envelope, body, due_at)
    VALUES (p->>'messageId', p->>'orderKey', p->>'envelope', decode(p->>'body', 'base64'), due);
    RETURN '"scheduled"';
  END IF;
  IF key_lock IS NOT NULL AND key_lock <> ALL (locks) THEN
    PERFORM set_config('amqp_kit.locks', (locks || key_lock)::text, true);
  END IF;
  INSERT INTO ${s}.outbox (message_id, order_key, envelope, body)
  VALUES (p->>'messageId', p->>'orderKey', p->>'envelope', decode(p->>'body', 'base64'));
  RETURN '"pending"';
END $body$`,
    `CREATE FUNCTION ${s}.number_at_commit() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $body$
DECLARE
  locks text := current_setting('amqp_kit.locks', true);
  key_lock integer;
BEGIN
  IF locks <> '' THEN
    FOR key_lock IN SELECT unnest(locks::integer[]) ORDER BY 1 LOOP
      PERFORM pg_advisory_xact_lock(1634562416, key_lock);
    END LOOP;
    PERFORM set_config('amqp_kit.locks', '', true);
  END IF;
  UPDATE ${s}.outbox SET id = DEFAULT WHERE ctid = NEW.ctid;
  RETURN NULL;
END $body$`,
    `CREATE CONSTRAINT TRIGGER number_at_commit AFTER INSERT ON ${s}.outbox DEFERRABLE INITIALLY DEFERRED
FOR EACH ROW WHEN (NEW.order_key IS NOT NULL) EXECUTE FUNCTION ${s}.number_at_commit()`,
    // A row of `outbox` that another transaction wrote may be on its way already. `now()` is when this one began.
    `CREATE FUNCTION ${s}.cancel(p jsonb) ${FUNCTION} AS $body$
DECLARE
  was_scheduled boolean;
BEGIN
  IF pg_current_xact_id()::text <> p->>'transaction' THEN RETURN 'null'; END IF;
  DELETE FROM ${s}.scheduled WHERE message_id = p->>'messageId';
  was_scheduled := FOUND;
  DELETE FROM ${s}.outbox WHERE message_id = p->>'messageId' AND created_at = now();
  RETURN (was_scheduled OR FOUND)::text;
END $body$`,
  ];
}

function relaying(s: string): string[] {
  return [
    // Frees a few rows at a time, so that a key with a long backlog doesn't crowd out the others.
    `CREATE FUNCTION ${s}.unblock(keys text[]) ${FUNCTION} AS $body$
DECLARE
  one text;
BEGIN
  FOREACH one IN ARRAY coalesce(keys, '{}') LOOP
    CONTINUE WHEN 'held' IS DISTINCT FROM
      (SELECT state FROM ${s}.outbox WHERE order_key = one AND state <> 'ready' ORDER BY order_key, id LIMIT 1);
    UPDATE ${s}.outbox SET state = 'waiting', retry_at = now() WHERE id = ANY (ARRAY(
      SELECT id FROM ${s}.outbox WHERE order_key = one AND state <> 'ready' ORDER BY order_key, id LIMIT 100));
  END LOOP;
  RETURN 'null';
END $body$`,
    // One step of a relay: records the outcomes, renews or takes the lease, and returns the ids of the next rows.
    `CREATE FUNCTION ${s}.relay(p jsonb) ${FUNCTION} AS $body$
DECLARE
  me text := p->>'holder';
  last_step bigint := p->>'lastStep';
  wanted integer := p->>'limit';
  confirmed bigint[] := p->>'confirmed';
  taken bigint[] := p->>'taken';
  held record;
  failure record;
  keys text[];
  candidates bigint[];
  blocked bigint[];
  promoted integer := 0;
BEGIN
  IF last_step IS NULL THEN
    IF (SELECT id FROM ${s}.outbox WHERE state = 'ready' ORDER BY id LIMIT 1) IS NULL
      AND (SELECT min(retry_at) <= now() FROM ${s}.outbox WHERE state = 'waiting') IS NOT TRUE
      AND (SELECT min(due_at) <= now() FROM ${s}.scheduled) IS NOT TRUE
    THEN RETURN '{"lease": "free"}'; END IF;
    IF (SELECT holder <> me AND expires_at > clock_timestamp() FROM ${s}.lease WHERE id = 1)
    THEN RETURN '{"lease": "other"}'; END IF;
  END IF;

  PERFORM set_config('lock_timeout', '5s', true);
  SELECT * INTO held FROM ${s}.lease WHERE id = 1 FOR UPDATE;
  IF held.holder IS DISTINCT FROM me AND (last_step IS NOT NULL OR held.expires_at > clock_timestamp()) THEN
    RETURN '{"lease": "other"}';
  END IF;
  -- A crash or a failover has undone steps, so the ids that the relay knows may now be those of other rows.
  IF held.step < last_step THEN
    UPDATE ${s}.lease SET holder = NULL, expires_at = NULL WHERE id = 1;
    RETURN '{"lease": "other", "more": true}';
  END IF;

  WITH gone AS (DELETE FROM ${s}.outbox WHERE id = ANY (confirmed) RETURNING order_key, state)
  SELECT array_agg(DISTINCT order_key) INTO keys FROM gone WHERE state <> 'ready' AND order_key IS NOT NULL;
  FOR failure IN SELECT * FROM jsonb_to_recordset(p->'failures')
    AS f(id bigint, key text, attempts integer, "retryMs" float8, error text)
  LOOP
    UPDATE ${s}.outbox SET attempts = failure.attempts, error = failure.error, failed_at = now(),
      state = CASE WHEN failure."retryMs" IS NULL THEN 'failed' ELSE 'waiting' END,
      retry_at = now() + failure."retryMs" * interval '1 millisecond'
    WHERE id = failure.id;
    CONTINUE WHEN NOT FOUND;
    UPDATE ${s}.outbox SET state = 'held' WHERE state = 'waiting' AND id = ANY (ARRAY(
      SELECT id FROM ${s}.outbox WHERE order_key = failure.key AND state <> 'ready' AND id > failure.id
      ORDER BY order_key, id LIMIT 100));
  END LOOP;
  PERFORM ${s}.unblock(keys);

  IF wanted > 0 THEN
    WITH due AS (
      DELETE FROM ${s}.scheduled WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM ${s}.scheduled WHERE due_at <= now() ORDER BY due_at, id LIMIT wanted FOR UPDATE SKIP LOCKED))
      RETURNING *)
    INSERT INTO ${s}.outbox (message_id, order_key, envelope, body, created_at)
    SELECT message_id, order_key, envelope, body, due_at FROM due ORDER BY due_at, id;
    GET DIAGNOSTICS promoted = ROW_COUNT;
  END IF;
  -- A step that a crash undoes only sends its messages again. But one that was promoted could then be cancelled, too late.
  IF promoted = 0 THEN PERFORM set_config('synchronous_commit', 'off', true); END IF;

  -- Rows that were promoted get their final ids at the commit, so they are read by the next step.
  SELECT array_agg(id) FILTER (WHERE NOT is_blocked), array_agg(id) FILTER (WHERE is_blocked) INTO candidates, blocked
  FROM (
    SELECT id, coalesce((SELECT b.id FROM ${s}.outbox b WHERE b.order_key = o.order_key AND b.state <> 'ready'
      ORDER BY b.order_key, b.id LIMIT 1) < o.id, false) AS is_blocked
    FROM ${s}.outbox o WHERE state = 'ready' AND id NOT IN (SELECT unnest(taken))
      AND (promoted = 0 OR xmin <> pg_current_xact_id()::xid)
    ORDER BY id LIMIT wanted) AS head;
  UPDATE ${s}.outbox SET state = 'held' WHERE id = ANY (blocked);
  candidates := candidates || ARRAY(
    SELECT id FROM ${s}.outbox WHERE state = 'waiting' AND retry_at <= now() AND id NOT IN (SELECT unnest(taken))
    ORDER BY retry_at, id LIMIT (wanted + 1) / 2);

  IF cardinality(candidates) = 0 AND cardinality(taken) = 0 THEN
    UPDATE ${s}.lease SET holder = NULL, expires_at = NULL WHERE id = 1;
    RETURN json_build_object('lease', 'free', 'more', promoted > 0 OR blocked IS NOT NULL)::text;
  END IF;
  UPDATE ${s}.lease SET holder = me, step = step + 1,
    expires_at = clock_timestamp() + (p->>'leaseMs')::float8 * interval '1 millisecond'
  WHERE id = 1;
  RETURN json_build_object('lease', 'mine', 'step', held.step + 1, 'ids', nullif(candidates, '{}')::text,
    'more', promoted > 0 OR blocked IS NOT NULL OR cardinality(candidates) >= wanted)::text;
END $body$`,
    // Not part of the step: a large answer to a frozen relay would keep its statement open, and with it the lease's lock.
    `CREATE FUNCTION ${s}.read(p jsonb) RETURNS TABLE (id text, key text, attempts text, envelope text, body text)
LANGUAGE plpgsql STABLE ${PLANNING} AS $body$
DECLARE
  ids bigint[] := p->>'ids';
  room bigint := p->>'bytes';
BEGIN
  RETURN QUERY SELECT o.id::text, o.order_key, o.attempts::text, o.envelope, encode(o.body, 'base64') FROM (
    SELECT *, sum(octet_length(b.body) + octet_length(b.envelope)) OVER (ORDER BY b.id ROWS UNBOUNDED PRECEDING) AS total
    FROM ${s}.outbox b WHERE b.id = ANY (ids)) AS o
  WHERE o.total - octet_length(o.body) - octet_length(o.envelope) < room ORDER BY o.id;
END $body$`,
    // For a relay that has lost its lease. An id may have been given out again, so the envelope must match too.
    `CREATE FUNCTION ${s}.delete_sent(p jsonb) ${FUNCTION} AS $body$
DECLARE
  keys text[];
BEGIN
  PERFORM set_config('lock_timeout', '5s', true);
  PERFORM FROM ${s}.lease WHERE id = 1 FOR UPDATE;
  WITH gone AS (
    DELETE FROM ${s}.outbox WHERE id = ANY (ARRAY(SELECT jsonb_object_keys(p)::bigint)) AND envelope = p->>id::text
    RETURNING order_key, state)
  SELECT array_agg(DISTINCT order_key) INTO keys FROM gone WHERE state <> 'ready' AND order_key IS NOT NULL;
  PERFORM ${s}.unblock(keys);
  RETURN 'null';
END $body$`,
  ];
}

function operating(s: string): string[] {
  const ids = `ARRAY(SELECT jsonb_array_elements_text(p->'messageIds'))`;
  return [
    `CREATE FUNCTION ${s}.stats(p jsonb) RETURNS text LANGUAGE sql SET jit = off AS $body$
  SELECT json_build_object('pending', o.pending + d.due, 'scheduled', d.later, 'failed', o.failed, 'oldestPendingMs',
    greatest(0, floor(extract(epoch FROM now() - least(o.oldest, d.oldest)) * 1000)))::text
  FROM (
    SELECT count(*) FILTER (WHERE state <> 'failed') AS pending, count(*) FILTER (WHERE state = 'failed') AS failed,
      min(created_at) FILTER (WHERE state <> 'failed') AS oldest FROM ${s}.outbox) AS o, (
    SELECT count(*) FILTER (WHERE due_at <= now()) AS due, count(*) FILTER (WHERE due_at > now()) AS later,
      min(due_at) FILTER (WHERE due_at <= now()) AS oldest FROM ${s}.scheduled) AS d
$body$`,
    `CREATE FUNCTION ${s}.count_failed(p jsonb) ${FUNCTION} AS $body$
BEGIN
  RETURN (SELECT count(*) FROM ${s}.outbox WHERE state = 'failed')::text;
END $body$`,
    `CREATE FUNCTION ${s}.list_failed(p jsonb) ${FUNCTION} AS $body$
BEGIN
  RETURN (SELECT coalesce(json_agg(failed), '[]') FROM (
    SELECT message_id AS "messageId", order_key AS "orderKey", envelope, attempts, error,
      floor(extract(epoch FROM failed_at) * 1000) AS "failedAt"
    FROM ${s}.outbox WHERE state = 'failed' ORDER BY id LIMIT (p->>'limit')::bigint) AS failed)::text;
END $body$`,
    `CREATE FUNCTION ${s}.retry(p jsonb) ${FUNCTION} AS $body$
DECLARE
  changed bigint;
BEGIN
  PERFORM FROM ${s}.lease WHERE id = 1 FOR UPDATE;
  UPDATE ${s}.outbox SET state = 'waiting', attempts = 0, retry_at = now()
  WHERE state = 'failed' AND ((p->>'all')::boolean OR message_id = ANY (${ids}));
  GET DIAGNOSTICS changed = ROW_COUNT;
  RETURN changed::text;
END $body$`,
    `CREATE FUNCTION ${s}.discard(p jsonb) ${FUNCTION} AS $body$
DECLARE
  keys text[];
BEGIN
  PERFORM FROM ${s}.lease WHERE id = 1 FOR UPDATE;
  WITH gone AS (DELETE FROM ${s}.outbox WHERE state = 'failed' AND message_id = ANY (${ids}) RETURNING order_key)
  SELECT coalesce(array_agg(order_key), '{}') INTO keys FROM gone;
  PERFORM ${s}.unblock(keys);
  RETURN cardinality(keys)::text;
END $body$`,
    // Whether a row that was due at `since`, or now, is still to be sent. Held rows have a waiting or a failed one ahead.
    `CREATE FUNCTION ${s}.unsent(p jsonb) ${FUNCTION} AS $body$
DECLARE
  since timestamptz := coalesce((p->>'since')::timestamptz, now());
BEGIN
  RETURN json_build_object('since', since, 'unsent',
    EXISTS (SELECT FROM ${s}.outbox WHERE state = 'ready' AND created_at <= since)
    OR EXISTS (SELECT FROM ${s}.outbox WHERE state = 'waiting' AND created_at <= since)
    OR EXISTS (SELECT FROM ${s}.scheduled WHERE due_at <= since),
    'failed', EXISTS (SELECT FROM ${s}.outbox WHERE state = 'failed' AND created_at <= since))::text;
END $body$`,
  ];
}

function inbox(s: string): string[] {
  return [
    // The insert waits for a transaction that has the same id, up to a limit. Sorted, so that two batches can't deadlock.
    `CREATE FUNCTION ${s}.claim(p jsonb) ${FUNCTION} AS $body$
DECLARE
  fresh json;
  has_lock_timeout boolean := current_setting('lock_timeout') <> '0';
  ignored text;
BEGIN
  IF NOT has_lock_timeout THEN ignored := set_config('lock_timeout', coalesce(p->>'timeoutMs', p->>'waitMs'), true); END IF;
  WITH added AS (
    INSERT INTO ${s}.inbox (consumer, message_id)
    SELECT p->>'consumer', id FROM jsonb_array_elements_text(p->'ids') AS id ORDER BY id
    ON CONFLICT DO NOTHING RETURNING message_id)
  SELECT coalesce(json_agg(message_id), '[]') INTO fresh FROM added;
  IF p->>'timeoutMs' IS NULL THEN
    IF NOT has_lock_timeout THEN ignored := set_config('lock_timeout', '0', true); END IF;
  ELSIF current_setting('statement_timeout') = '0' THEN
    ignored := set_config('statement_timeout', p->>'timeoutMs', true);
  END IF;
  RETURN json_build_object('transaction', pg_current_xact_id()::text, 'fresh', fresh)::text;
END $body$`,
    `CREATE FUNCTION ${s}.unclaim(p jsonb) ${FUNCTION} AS $body$
BEGIN
  DELETE FROM ${s}.inbox
  WHERE consumer = p->>'consumer' AND message_id = ANY (ARRAY(SELECT jsonb_array_elements_text(p->'ids')));
  RETURN 'null';
END $body$`,
    `CREATE FUNCTION ${s}.forget(p jsonb) ${FUNCTION} AS $body$
DECLARE
  deleted bigint;
BEGIN
  DELETE FROM ${s}.inbox WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM ${s}.inbox WHERE handled_at < now() - (p->>'retentionMs')::float8 * interval '1 millisecond'
    ORDER BY handled_at LIMIT (p->>'limit')::integer FOR UPDATE SKIP LOCKED));
  GET DIAGNOSTICS deleted = ROW_COUNT;
  RETURN deleted::text;
END $body$`,
  ];
}
