/** The topology commands. They run in the worker, beside the app's code. */
import type { PlannedConnection } from '../../nest/registry.js';
import { choice, type Invocation } from '../arguments.js';
import { brokerAt, brokerOf, type Broker } from '../broker.js';
import { EXIT, usageError } from '../exit.js';
import type { Values } from '../options.js';
import { json } from '../text.js';
import { asyncApiOf } from './formats/asyncapi.js';
import { definitionsOf } from './formats/definitions.js';
import { mermaidOf } from './formats/mermaid.js';
import { loadConnections } from './load.js';
import { parseManagementUrl, type ManagementUrl } from './management.js';
import { topologyOf, type Topology } from './model.js';
import { apply, diff, type Report } from './reconcile.js';
import { describeTopology, topologyJson } from './show.js';
import type { Reporter, Result } from './worker.js';

const FORMATS = ['definitions', 'asyncapi', 'mermaid'] as const;

export async function runTopology({ command, operand, values }: Invocation, reporter: Reporter): Promise<Result> {
  const format = choice(values.format ?? 'definitions', FORMATS, 'format');
  if (format === 'mermaid' && values.json) throw usageError('A Mermaid diagram is no JSON; leave out --json');
  const management = command === 'topology diff' ? managementOf(values) : undefined;
  if (values.url !== undefined) {
    // A malformed one is wrong usage, which the module would report as a failure to load.
    brokerAt(values.url, '--url');
    // The module may insist on the variable.
    process.env.AMQP_URL ||= values.url;
  }

  const all = await loadConnections(operand, values.export);
  reporter.loaded();
  const chosen = choose(all, values);
  // The environment's URLs speak of one broker, so they must not redirect an app's other connections.
  const main = all.length === 1 ? all[0].name : 'default';
  const topologies = chosen.map((connection) =>
    topologyOf(connection, brokerFor(connection, values.url, connection.name === main)),
  );
  if (command === 'topology export') return { lines: exported(format, topologies, reporter), exitCode: EXIT.done };

  const reports: Report[] = [];
  for (const topology of topologies) {
    const isManaged = values['management-url'] !== undefined || topology.connection === main;
    if (command === 'topology show') reports.push({ data: topologyJson(topology), lines: describeTopology(topology) });
    else if (command === 'topology diff')
      reports.push(await diff(topology, isManaged ? management : undefined, reporter));
    else reports.push(await apply(topology, values['dry-run'] === true, reporter));
  }
  return {
    lines: values.json
      ? jsonLines({ connections: reports.map(({ data }) => data) })
      : reports.flatMap(({ lines }, index) => (index > 0 ? ['', ...lines] : lines)),
    exitCode: reports.some(({ differs }) => differs) ? EXIT.different : EXIT.done,
  };
}

function managementOf(values: Values): ManagementUrl | undefined {
  // The variable goes with AMQP_URL. Past a --url that leads elsewhere, it would compare one broker under another's name.
  const { AMQP_URL, AMQP_MANAGEMENT_URL } = process.env;
  const leadsElsewhere = AMQP_URL && values.url !== undefined && values.url !== AMQP_URL;
  const url = values['management-url'] ?? (leadsElsewhere ? undefined : AMQP_MANAGEMENT_URL);
  return url
    ? parseManagementUrl(url, values['management-url'] ? '--management-url' : 'AMQP_MANAGEMENT_URL')
    : undefined;
}

function choose(all: readonly PlannedConnection[], values: Values): readonly PlannedConnection[] {
  const names = all.map(({ name }) => name);
  if (values.connection !== undefined) return [all[names.indexOf(choice(values.connection, names, 'connection'))]];
  const single = (['url', 'management-url'] as const).find((option) => values[option] !== undefined);
  if (single && all.length > 1) throw needsOne(`--${single} names one broker`, names);
  return all;
}

function needsOne(why: string, names: readonly string[]): Error {
  return usageError(`${why}, but the app has several connections; choose with --connection from ${names.join(', ')}`);
}

/** Another URL than the module's stands alone: the module's password and certificates are for its own broker. */
function brokerFor({ options }: PlannedConnection, flag: string | undefined, isMain: boolean): Broker {
  const isOwn = (url: string) => url === String(options.url);
  if (flag !== undefined) return isOwn(flag) ? brokerOf(options) : brokerAt(flag, '--url');
  const url = process.env.AMQP_URL;
  const own = brokerOf(options);
  return url && isMain && !own.driver.streamsOnly && !isOwn(url) ? brokerAt(url, 'AMQP_URL') : own;
}

function exported(format: (typeof FORMATS)[number], topologies: readonly Topology[], reporter: Reporter): string[] {
  if (format === 'mermaid') return mermaidOf(topologies);
  if (format === 'asyncapi') return jsonLines(asyncApiOf(topologies, (line) => reporter.note(line)));
  if (topologies.length === 1) return jsonLines(definitionsOf(topologies[0]));
  throw needsOne(
    'Definitions are for one broker',
    topologies.map(({ connection }) => connection),
  );
}

function jsonLines(value: object): string[] {
  return json(value, 2).split('\n');
}
