/** The topology commands. They run in the worker process, which also loads the app's code. */
import type { PlannedConnection } from '../../nest/registry.js';
import { parseChoice, type Invocation } from '../arguments.js';
import { brokerFromOptions, brokerFromUrl, type BrokerTarget } from '../broker-target.js';
import { EXIT_CODE, usageError } from '../exit.js';
import type { OptionValues } from '../options.js';
import { printableJson } from '../text.js';
import { apply, diff, type ConnectionReport } from './diff-and-apply.js';
import { toAsyncApi } from './formats/asyncapi.js';
import { toDefinitions } from './formats/definitions.js';
import { toMermaid } from './formats/mermaid.js';
import { loadConnections } from './load.js';
import { parseManagementUrl, type ManagementUrl } from './management.js';
import { topologyOf, type Topology } from './model.js';
import { describeTopology, topologyJson } from './show.js';
import type { CommandResult, Reporter } from './worker.js';

const FORMATS = ['definitions', 'asyncapi', 'mermaid'] as const;

export async function runTopologyCommand(
  { command, operand, values }: Invocation,
  reporter: Reporter,
): Promise<CommandResult> {
  const format = parseChoice(values.format ?? 'definitions', FORMATS, 'format');
  if (format === 'mermaid' && values.json) throw usageError('A Mermaid diagram is no JSON; leave out --json');
  const managementUrl = command === 'topology diff' ? managementUrlFor(values) : undefined;
  if (values.url !== undefined) {
    // Validate the URL now. A malformed one is a usage error, but the module would report it as a failure to load.
    brokerFromUrl(values.url, '--url');
    // The app's module may refuse to load without this variable.
    process.env.AMQP_URL ||= values.url;
  }

  const connections = await loadConnections(operand, values.export);
  reporter.loaded();
  const selected = selectConnections(connections, values);
  // AMQP_URL and AMQP_MANAGEMENT_URL describe one broker, so they apply only to the app's main connection.
  const mainConnection = connections.length === 1 ? connections[0].name : 'default';
  const topologies = selected.map((connection) =>
    topologyOf(connection, brokerFor(connection, values.url, connection.name === mainConnection)),
  );
  if (command === 'topology export')
    return { lines: exportLines(format, topologies, reporter), exitCode: EXIT_CODE.success };

  const acceptedPolicies = values['accept-policy']?.split(',').map((name) => name.trim()) ?? [];
  const reports: ConnectionReport[] = [];
  for (const topology of topologies) {
    const managementUrlApplies = values['management-url'] !== undefined || topology.connection === mainConnection;
    if (command === 'topology show') reports.push({ data: topologyJson(topology), lines: describeTopology(topology) });
    else if (command === 'topology diff')
      reports.push(await diff(topology, managementUrlApplies ? managementUrl : undefined, acceptedPolicies, reporter));
    else reports.push(await apply(topology, values['dry-run'] === true, reporter));
  }
  return {
    lines: values.json
      ? prettyJsonLines({ connections: reports.map(({ data }) => data) })
      : reports.flatMap(({ lines }, index) => (index > 0 ? ['', ...lines] : lines)),
    exitCode: reports.some(({ differs }) => differs) ? EXIT_CODE.topologyDiffers : EXIT_CODE.success,
  };
}

function managementUrlFor(values: OptionValues): ManagementUrl | undefined {
  // AMQP_MANAGEMENT_URL belongs to the broker at AMQP_URL. Ignore it if --url names another broker, or the diff would
  // read one broker and report it under the other's name.
  const { AMQP_URL, AMQP_MANAGEMENT_URL } = process.env;
  const targetsOtherBroker = AMQP_URL && values.url !== undefined && values.url !== AMQP_URL;
  const url = values['management-url'] ?? (targetsOtherBroker ? undefined : AMQP_MANAGEMENT_URL);
  return url
    ? parseManagementUrl(url, values['management-url'] ? '--management-url' : 'AMQP_MANAGEMENT_URL')
    : undefined;
}

function selectConnections(
  connections: readonly PlannedConnection[],
  values: OptionValues,
): readonly PlannedConnection[] {
  const names = connections.map(({ name }) => name);
  if (values.connection !== undefined)
    return [connections[names.indexOf(parseChoice(values.connection, names, 'connection'))]];
  const singleBrokerOption = (['url', 'management-url'] as const).find((option) => values[option] !== undefined);
  if (singleBrokerOption && connections.length > 1)
    throw ambiguousConnectionError(`--${singleBrokerOption} names one broker`, names);
  return connections;
}

function ambiguousConnectionError(reason: string, names: readonly string[]): Error {
  return usageError(
    `${reason}, but the app has several connections; choose with --connection from ${names.join(', ')}`,
  );
}

/**
 * A URL other than the module's is used without the module's options: its password and certificates are meant only for
 * its own broker.
 */
function brokerFor({ options }: PlannedConnection, urlOption: string | undefined, isMain: boolean): BrokerTarget {
  const isModuleUrl = (url: string) => url === String(options.url);
  if (urlOption !== undefined)
    return isModuleUrl(urlOption) ? brokerFromOptions(options) : brokerFromUrl(urlOption, '--url');
  const url = process.env.AMQP_URL;
  const moduleBroker = brokerFromOptions(options);
  return url && isMain && !moduleBroker.driver.streamsOnly && !isModuleUrl(url)
    ? brokerFromUrl(url, 'AMQP_URL')
    : moduleBroker;
}

function exportLines(format: (typeof FORMATS)[number], topologies: readonly Topology[], reporter: Reporter): string[] {
  if (format === 'mermaid') return toMermaid(topologies);
  if (format === 'asyncapi') return prettyJsonLines(toAsyncApi(topologies, (line) => reporter.log(line)));
  if (topologies.length === 1) return prettyJsonLines(toDefinitions(topologies[0]));
  throw ambiguousConnectionError(
    'Definitions are for one broker',
    topologies.map(({ connection }) => connection),
  );
}

function prettyJsonLines(value: object): string[] {
  return printableJson(value, 2).split('\n');
}
