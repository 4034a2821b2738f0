import type { DriverConnection, TopologyAdmin } from '../../core/driver.js';
import { AmqpError, hasCode, invalidConfig, onCode, unsupported } from '../../core/errors.js';
import { refuse } from '../../core/schema.js';
import type { QueueSpec } from '../../core/topology.js';
import type { ManagedConnection } from '../connection/managed-connection.js';
import type { TopologyMode } from '../options/topology-options.js';
import type { Environment } from '../pipeline/environment.js';
import { checkBinding, ExchangeTypes, keysOf } from '../plan/bindings.js';
import type { BindingPlan, ExchangePlan, QueueDeclaration, TopologySlice } from '../plan/plan.js';
import { DROPS_HEAD } from '../plan/queue-checks.js';
import { isStream } from '../plan/stream-plan.js';
import { withoutParams } from '../routing/pattern.js';
import { DeclarationProbe } from './declaration-probe.js';
import { allOrCombined, DEFAULT_EXCHANGE, explain, WITHOUT_SIDE_QUEUES, withRetryable, type Fixes } from './explain.js';
import type { MissingStreams } from './missing-streams.js';
import { isTemporarySubscription, isTopic, soleTopicOf } from './topics.js';

const USE_AS_IT_IS = `set topology.mode to 'check' to use what exists (or its own mode)`;

/** What declaring a slice found out. */
export interface Declared {
  readonly connection: DriverConnection;
  readonly types: ExchangeTypes;
  /** The queues' names on the broker, by id. */
  readonly names: ReadonlyMap<string, string>;
  /** How many messages were waiting, by queue id, where the broker said so. */
  readonly backlogs: ReadonlyMap<string, number>;
}

const REFUSALS = ['ACCESS_REFUSED', 'TOPOLOGY_MISMATCH', 'PRECONDITION_FAILED', 'NOT_FOUND', 'UNSUPPORTED'] as const;

/** Declares slices of the plan on one managed connection, as far as the topology mode allows. */
export class Declarer {
  /** Consumers start together and share exchanges; each is declared once at a time. */
  readonly #exchangesInFlight = new WeakMap<DriverConnection, Map<string, Promise<string | undefined>>>();
  readonly #probe: DeclarationProbe;

  constructor(
    managed: ManagedConnection,
    private readonly mode: TopologyMode,
    private readonly missingStreams?: MissingStreams,
    private readonly onRefusal?: Environment['onTopologyRefusal'],
  ) {
    this.#probe = new DeclarationProbe(managed);
  }

  /**
   * Exchanges and queues, then `beforeBinding`, then bindings.
   * A temporary queue from `previous` is kept if it is still there.
   */
  async declare(
    connection: DriverConnection,
    slice: TopologySlice,
    previous?: Declared,
    beforeBinding?: (types: ExchangeTypes, problems: string[]) => void,
  ): Promise<Declared> {
    const types = new ExchangeTypes(slice.exchanges);
    const names = new Map(previous?.connection === connection ? previous.names : []);
    const backlogs = new Map<string, number>();
    await allOrCombined([
      ...slice.exchanges.map(async (exchange) => {
        const type = await this.#exchangeOnce(connection, exchange);
        if (type !== undefined) types.learn(exchange.spec.name, type);
      }),
      ...slice.queues.map(async (queue) => {
        const onCount = (messages: number) => backlogs.set(queue.id, messages);
        const declaring = this.#queue(connection, queue, names.get(queue.id), onCount);
        names.set(
          queue.id,
          (await (queue.role === 'side' ? this.#bestEffort(declaring) : declaring)) ?? queue.spec.name,
        );
      }),
    ]);

    const problems: string[] = [];
    for (const binding of slice.bindings) checkBinding(binding, types, problems);
    beforeBinding?.(types, problems);
    refuse(`The handlers don't fit the broker's exchanges`, problems);

    const declared = { connection, types, names, backlogs };
    await this.#bindAll(slice, declared);
    return declared;
  }

  /** Only exchanges and bindings: they vanish without notice, and declaring a queue would keep it from expiring. */
  async declareRoutes(slice: TopologySlice, declared: Declared): Promise<void> {
    await allOrCombined(slice.exchanges.map((exchange) => this.#exchangeOnce(declared.connection, exchange)));
    await this.#bindAll(slice, declared);
  }

  /** With `onRefusal`, what the broker refuses is taken to be someone else's, and to be there. */
  #bestEffort<T>(work: Promise<T>): Promise<T | undefined> {
    const { onRefusal } = this;
    if (onRefusal === undefined) return work;
    return work.catch((error: unknown) => {
      if (!hasCode(error, ...REFUSALS)) throw error;
      return void onRefusal(error);
    });
  }

  #exchangeOnce(connection: DriverConnection, exchange: ExchangePlan): Promise<string | undefined> {
    const { name } = exchange.spec;
    const inFlight = this.#exchangesInFlight.get(connection) ?? new Map<string, Promise<string | undefined>>();
    this.#exchangesInFlight.set(connection, inFlight);
    let work = inFlight.get(name);
    if (work === undefined) {
      work = this.#bestEffort(this.#exchange(connection, exchange)).finally(() => inFlight.delete(name));
      inFlight.set(name, work);
    }
    return work;
  }

  /** Resolves with the broker's type for a bare name. */
  async #exchange(connection: DriverConnection, exchange: ExchangePlan): Promise<string | undefined> {
    const { spec, bare, owner, mode = this.mode } = exchange;
    if (mode === 'skip' || (mode === 'declare' && isTopic(connection, spec))) return undefined;
    try {
      if (bare || mode === 'check') {
        const found = await unlessHidden(adminOf(connection).findExchange(spec.name));
        if (found) return bare && 'type' in found ? found.type : undefined;
        if (mode === 'check') throw missing(exchange);
      }
      const declare = (on: DriverConnection) => adminOf(on).declareExchange(spec);
      if (spec.type.startsWith('x-')) await this.#probe.check(connection, `exchange type ${spec.type}`, declare);
      await declare(connection);
      return undefined;
    } catch (error) {
      throw explain(error, owner, `use exchange '${spec.name}'`, {
        TOPOLOGY_MISMATCH: 'Make the options match, or give only its name to use it as it is',
        ACCESS_REFUSED: `Grant the user configure permission on it, or ${USE_AS_IT_IS}`,
      });
    }
  }

  async #queue(
    connection: DriverConnection,
    queue: QueueDeclaration,
    earlierName: string | undefined,
    onCount: (messages: number) => void,
  ): Promise<string> {
    const { spec, role, mode = this.mode } = queue;
    try {
      if ('x-partitions' in spec.arguments && !connection.partitionsOf) {
        throw unsupported('partitions need driver: rabbitStream()');
      }
      if (!connection.topology && (role === 'side' || isPlain(spec))) return spec.name;
      if (isTemporarySubscription(connection, spec)) return spec.name;
      // No one else can make an exclusive queue for us, so it is declared in every mode.
      if (mode !== 'declare' && !spec.exclusive) {
        const found = mode === 'check' ? await this.#find(connection, queue) : {};
        if (!found) throw missing(queue);
        if ('messages' in found) onCount(Number(found.messages));
        return spec.name;
      }
      const admin = adminOf(connection);
      if (spec.name === '' && earlierName && (await admin.findQueue(earlierName))) return earlierName;
      // Declaring doesn't tell whether it created the stream, which its readers must know.
      if (isStream(queue)) await this.#find(connection, queue);
      const kind = deprecatedKindOf(spec);
      if (kind) await this.#probe.check(connection, kind, (spare) => adminOf(spare).declareQueue(specToProbe(spec)));
      const name = await admin.declareQueue(spec, onCount).catch(async (error: unknown) => {
        if (queue.usedAsItIs && (await existsAnyway(admin, spec.name, error))) return spec.name;
        throw error;
      });
      await checkDefaultType(admin, { ...spec, name });
      return name;
    } catch (error) {
      const explained = explain(error, queue.owner, `use ${queue.label}`, queueFixes(queue));
      // Declaring gives NOT_FOUND for a queue whose node is down.
      throw explained.code === 'NOT_FOUND' && mode === 'declare' ? withRetryable(explained, true) : explained;
    }
  }

  async #find(connection: DriverConnection, queue: QueueDeclaration): Promise<object | undefined> {
    const askedAt = performance.now();
    const found = await unlessHidden(adminOf(connection).findQueue(queue.spec.name));
    if (!found && isStream(queue)) this.missingStreams?.add(queue.spec.name, askedAt);
    return found;
  }

  #bindAll(slice: TopologySlice, declared: Declared): Promise<void> {
    // A binding goes by the mode of its destination, unless trying can do no harm. On a JMS broker it can: it would make a
    // subscription that no one reads.
    const triesAll = this.onRefusal !== undefined && declared.connection.topology !== undefined;
    const bindings = slice.bindings.filter(({ destinationType, destination }) => {
      const queue = destinationType === 'queue' ? slice.queues.find(({ id }) => id === destination) : undefined;
      const exchange = destinationType === 'exchange' && slice.exchanges.find(({ spec }) => spec.name === destination);
      return triesAll || queue?.spec.exclusive || ((exchange || queue)?.mode ?? this.mode) === 'declare';
    });
    return allOrCombined(
      bindings.flatMap((binding) =>
        keysOf(binding, declared.types).map((key) => this.#bestEffort(this.#bind(binding, key, declared, slice))),
      ),
    );
  }

  async #bind(binding: BindingPlan, key: string, declared: Declared, slice: TopologySlice): Promise<void> {
    const { connection, types, names } = declared;
    const { source, destinationType, table, owner } = binding;
    const destination = (destinationType === 'queue' && names.get(binding.destination)) || binding.destination;
    const routingKey = types.of(source) === 'topic' ? withoutParams(key) : key;
    try {
      if (connection.subscribe && destinationType === 'queue' && binding.destination === slice.consumes) {
        // A temporary subscription begins with its receiver.
        const isTemporary = names.get(binding.destination) === '';
        if (soleTopicOf(slice) && !isTemporary) await connection.subscribe(destination, source);
        return;
      }
      await adminOf(connection).bind({ source, destination, destinationType, routingKey, arguments: table });
    } catch (error) {
      const explained = explain(error, owner, `bind ${destinationType} '${destination}' to exchange '${source}'`, {
        ACCESS_REFUSED: `Grant the user read permission on '${source}' and write on '${destination}', or ${USE_AS_IT_IS}`,
      });
      const sourceMode = slice.exchanges.find(({ spec }) => spec.name === source)?.mode ?? this.mode;
      // Both ends were there a moment ago.
      throw explained.code === 'NOT_FOUND' && sourceMode !== 'skip' ? withRetryable(explained, true) : explained;
    }
  }
}

export function adminOf(connection: DriverConnection): TopologyAdmin {
  if (connection.topology) return connection.topology;
  throw unsupported(`this driver can't manage the broker's topology; set topology.mode to 'skip'`);
}

/** A vhost's default type can make a quorum queue of one that names no type. Only the refusal of another type tells. */
async function checkDefaultType(admin: TopologyAdmin, spec: QueueSpec): Promise<void> {
  if (spec.arguments['x-overflow'] !== 'reject-publish-dlx' || 'x-queue-type' in spec.arguments) return;
  const asClassic = { ...spec, arguments: { ...spec.arguments, 'x-queue-type': 'classic' } };
  const refusal = await admin.declareQueue(asClassic).catch((error: AmqpError) => error);
  if (hasCode(refusal, 'TOPOLOGY_MISMATCH') && /'x-queue-type'.*quorum/.test(refusal.message))
    throw invalidConfig(`it is a quorum queue by the vhost's default, and ${DROPS_HEAD}`);
}

/** Whether the user gave only the queue's name, so that any queue of that name will do. */
function isPlain({ durable, exclusive, autoDelete, arguments: args }: QueueSpec): boolean {
  return durable && !exclusive && !autoDelete && Object.keys(args).length === 0;
}

/** The deprecated features that the queue uses, over which RabbitMQ may close the connection. Empty if there are none. */
function deprecatedKindOf({ durable, exclusive, arguments: args }: QueueSpec): string {
  const features = [!durable && !exclusive && 'transient', 'x-queue-master-locator' in args && 'master locator'];
  return features.filter(Boolean).join(', ');
}

/** An exclusive queue would be locked by the spare connection, so a nameless one stands in for it. */
function specToProbe(spec: QueueSpec): QueueSpec {
  return spec.exclusive ? { ...spec, name: '' } : spec;
}

function missing({ mode }: ExchangePlan | QueueDeclaration): AmqpError {
  return new AmqpError('NOT_FOUND', `it doesn't exist, and ${mode ? 'its mode' : 'topology.mode'} is 'check'`);
}

/** Some RabbitMQ versions refuse a passive declare to a user who may use the thing; then it is taken to exist. */
function unlessHidden<T>(lookup: Promise<T>): Promise<T | object> {
  return lookup.catch(onCode('ACCESS_REFUSED', {}));
}

async function existsAnyway(admin: TopologyAdmin, name: string, refusal: unknown): Promise<boolean> {
  if (hasCode(refusal, 'TOPOLOGY_MISMATCH')) return true;
  return hasCode(refusal, 'ACCESS_REFUSED') && (await admin.findQueue(name).catch(() => undefined)) !== undefined;
}

function queueFixes(queue: QueueDeclaration): Fixes {
  const { spec, role } = queue;
  if (role === 'side') {
    const grant = `configure and read permission on '${spec.name}' and write on ${DEFAULT_EXCHANGE}`;
    return {
      ACCESS_REFUSED: `Grant the user ${grant}, or ${WITHOUT_SIDE_QUEUES}`,
      NOT_FOUND: `Create it, or ${WITHOUT_SIDE_QUEUES}`,
    };
  }
  const canMove = !isStream(queue) && !spec.exclusive && !spec.autoDelete;
  const move = canMove ? ` at boot; 'nestjs-amqp-kit queue move ${spec.name}' changes it and keeps its messages` : '';
  return {
    TOPOLOGY_MISMATCH: `Make the queue's options match, or ${USE_AS_IT_IS}. A queue is never deleted to change it${move}`,
    ACCESS_REFUSED: spec.exclusive
      ? `Grant the user configure, write and read permission on '${spec.name || 'amq.gen-*'}'`
      : `Grant the user configure permission on it, or ${USE_AS_IT_IS}`,
    RESOURCE_LOCKED: 'Another connection holds it exclusively',
    PRECONDITION_FAILED: spec.durable || spec.exclusive ? undefined : 'Make it durable, or temporary: true',
  };
}
