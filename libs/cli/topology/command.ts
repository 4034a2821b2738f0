/** The commands that read the app's module. They run in the worker process, which also loads the app's code. */
import type { PlannedConnection } from '../../nest/registry.js';
import { parseChoice, type Invocation } from '../arguments.js';
import { brokerFromOptions, brokerFromUrl, type BrokerTarget } from '../broker-target.js';
import { EXIT_CODE, usageError } from '../exit.js';
import { COMMANDS, type OptionValues } from '../options.js';
import { printableJson } from '../text.js';
import { apply, diff, type ConnectionReport } from './diff-and-apply.js';
import { toAsyncApi } from './formats/asyncapi.js';
import { toDefinitions } from './formats/definitions.js';
import { toMermaid } from './formats/mermaid.js';
import { loadBundle, loadConnections } from './load.js';
import { parseManagementUrl, type ManagementUrl } from './management.js';
import { topologyOf, type Topology } from './model.js';
import { move, topologyWithQueue } from './move.js';
import { prune } from './prune.js';
import { describeTopology, topologyJson } from './show.js';
import { status } from './status.js';
import type { CommandResult, Reporter } from './worker.js';

const FORMATS = ['definitions', 'asyncapi', 'mermaid'] as const;

export async function runTopologyCommand(
  { command, operand, secondOperand, values }: Invocation,
  reporter: Reporter,
): Promise<CommandResult> {
  const format = parseChoice(values.format ?? 'definitions', FORMATS, 'format');
  if (format === 'mermaid' && values.json) throw usageError('A Mermaid diagram is no JSON; leave out --json');
  const [queue, file] = command === 'queue move' ? [operand, secondOperand] : [undefined, operand];
  if (command === 'queue move' && !queue) throw usageError(`Give the queue's name`);
  const managementUrl = COMMANDS[command].options.includes('management-url') ? managementUrlFor(values) : undefined;
  const selected = await loadSelected(file, values);
  reporter.loaded();
  const mainConnection = selected.find(({ isMain }) => isMain)?.connection.name;
  const topologies = selected.map(({ connection, broker }) => topologyOf(connection, broker));
  if (command === 'topology export')
    return { lines: exportLines(format, topologies, reporter), exitCode: EXIT_CODE.success };

  const acceptedPolicies = values['accept-policy']?.split(',').map((name) => name.trim()) ?? [];
  const reports: ConnectionReport[] = [];
  const chosen = queue === undefined ? topologies : [topologyWithQueue(topologies, queue)];
  const managementUrlOf = ({ connection }: Topology) =>
    values['management-url'] !== undefined || connection === mainConnection ? managementUrl : undefined;
  const lacking = chosen.find((topology) => managementUrlOf(topology) === undefined);
  if (lacking && (command === 'topology prune' || command === 'queue move')) {
    const fix = chosen.length > 1 ? '--connection and --management-url' : '--management-url';
    throw usageError(`${command} must see the bindings of connection '${lacking.connection}'; give ${fix}`);
  }
  const reportOn = (topology: Topology): ConnectionReport | Promise<ConnectionReport> => {
    const url = managementUrlOf(topology);
    if (command === 'topology show') return { data: topologyJson(topology), lines: describeTopology(topology) };
    if (command === 'topology diff') return diff(topology, url, acceptedPolicies, reporter);
    if (command === 'topology apply') return apply(topology, values['dry-run'] === true, reporter);
    if (command === 'status') return status(topology, reporter);
    if (queue === undefined) return prune(topology, url as ManagementUrl, values, reporter);
    return move(topology, queue, url as ManagementUrl, values, reporter);
  };
  for (const topology of chosen) reports.push(await reportOn(topology));
  return {
    lines: values.json
      ? prettyJsonLines({ connections: reports.map(({ data }) => data) })
      : reports.flatMap(({ lines }, index) => (index > 0 ? ['', ...lines] : lines)),
    exitCode: reports.some(({ differs }) => differs) ? EXIT_CODE.topologyDiffers : EXIT_CODE.success,
  };
}

/** Loads the app, and gives the connections that the options choose, each with its broker. */
export async function loadSelected(file: string | undefined, values: OptionValues) {
  if (values.bundle && values.export) throw usageError('A bundle has no exports to choose from; leave out --export');
  if (values.url !== undefined) {
    // Validate the URL now. A malformed one is a usage error, but the module would report it as a failure to load.
    brokerFromUrl(values.url, '--url');
    // The app's module may refuse to load without this variable.
    process.env.AMQP_URL ||= values.url;
  }
  const connections = await (values.bundle ? loadBundle(file) : loadConnections(file, values.export));
  return selectConnections(connections, values).map((connection) => {
    // AMQP_URL and AMQP_MANAGEMENT_URL describe one broker, so they apply only to the app's main connection.
    const isMain = connections.length === 1 || connection.name === 'default';
    return { connection, isMain, broker: brokerFor(connection, values.url, isMain) };
  });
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
