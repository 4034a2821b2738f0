/** Results as Markdown, padded so that it reads in a terminal too. */
import { ARTEMIS_VERSION } from '../../scripts/java/artemis.mjs';
import { EARLIER } from '../install.mjs';
import { lanes } from '../lanes/index.mjs';
import { format, METRICS, overlap, summarize } from './statistics.mjs';

const HEADINGS = {
  amqp10: 'AMQP 1.0',
  artemis: `AMQP 1.0 on Artemis ${ARTEMIS_VERSION}`,
  client: 'The client',
  nest: 'The Nest layer',
  service: 'A handler as a real service has it',
  stream: 'The stream protocol',
  variants: 'The client with other messages, and over TLS',
  scaling: 'The Nest layer at ten times the size',
  memory: 'Memory',
  delays: 'Delays',
  parked: 'Parked messages',
  startup: 'Starting',
};

export const headingOf = (group) => HEADINGS[group] ?? group;

/** `[group, lanes]` for the lanes that were measured. */
export function groupsOf(results) {
  const measured = lanes.filter((lane) => Object.keys(results.lanes[lane.name] ?? {}).length > 0);
  const groups = [...new Set(measured.map((lane) => lane.group))];
  return groups.map((group) => [group, measured.filter((lane) => lane.group === group)]);
}

export function report(results, { withTargets = true } = {}) {
  const sections = groupsOf(results).map(([group, members]) => [
    `### ${headingOf(group)}`,
    figures(members, results.lanes),
    withTargets && targets(members, results.lanes),
  ]);
  return sections.flat().filter(Boolean).join('\n\n');
}

export function comparison(before, after) {
  const rows = Object.entries(after.lanes).flatMap(([lane, contenders]) =>
    Object.entries(contenders).flatMap(([name, runs]) =>
      Object.keys(runs[0]).flatMap((metric) => {
        const [a, b] = [summarize(before.lanes[lane]?.[name], metric), summarize(runs, metric)];
        if (!a) return [];
        const change = ((b.median - a.median) / Math.abs(a.median)) * 100;
        const verdict = a.runs === 1 || b.runs === 1 ? 'one run' : overlap(a, b) ? 'overlap' : 'apart';
        return [
          [lane, name, METRICS[metric], cell(a), cell(b), `${change > 0 ? '+' : ''}${change.toFixed(0)}%`, verdict],
        ];
      }),
    ),
  );
  return table(['Lane', 'Contender', 'Figure', 'Before', 'After', 'Change', 'Runs'], rows) || 'No lane is in both.';
}

/** For `--against`. */
export function comparisonWithEarlier(after) {
  const lanesBefore = Object.entries(after.lanes).map(([lane, { [EARLIER]: runs, ...ours }]) => [
    lane,
    { [Object.keys(ours)[0]]: runs },
  ]);
  return comparison({ lanes: Object.fromEntries(lanesBefore) }, after);
}

function figures(members, all) {
  const entries = members.flatMap((lane) =>
    Object.entries(all[lane.name]).map(([name, runs], index) => ({ title: index === 0 ? lane.title : '', name, runs })),
  );
  const metrics = Object.keys(METRICS).filter((metric) => entries.some(({ runs }) => metric in runs[0]));
  return table(
    ['Lane', 'Contender', ...metrics.map((metric) => METRICS[metric])],
    entries.map(({ title, name, runs }) => [title, name, ...metrics.map((metric) => cell(summarize(runs, metric)))]),
  );
}

function targets(members, all) {
  const rows = members.flatMap((lane) => {
    const { [Object.keys(lane.contenders)[0]]: ours, 'bare-socket': limit, ...peers } = all[lane.name];
    if (!ours) return [];
    return (lane.targets ?? [])
      .flatMap((target) => target({ ours, peers, limit, all }) ?? [])
      .map(({ what, reached, wanted, met }) => [lane.title, what, reached, wanted, met ? 'met' : 'MISSED']);
  });
  return table(['Lane', 'Measure', 'Reached', 'Target', 'Result'], rows);
}

function cell(summary) {
  if (!summary) return '';
  const { median, min, max, runs } = summary;
  return runs === 1 ? format(median) : `${format(median)} ±${(((max - min) / 2 / Math.abs(median)) * 100).toFixed(0)}%`;
}

function table(header, rows) {
  if (rows.length === 0) return '';
  const widths = header.map((_, column) => Math.max(...[header, ...rows].map((row) => row[column].length)));
  const line = (row) => `| ${row.map((text, column) => text.padEnd(widths[column])).join(' | ')} |`;
  return [header, widths.map((width) => '-'.repeat(width)), ...rows].map(line).join('\n');
}
