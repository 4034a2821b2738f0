/** Bars of CPU per message: a column for each group, and a panel with its own scale for each lane. */
import { format, summarize } from './statistics.mjs';
import { groupsOf, headingOf } from './tables.mjs';

const UNCHARTED = ['variants', 'scaling', 'memory', 'startup', 'delays', 'parked'];
const [MARGIN, COLUMN, LABEL, BAR, ROW] = [20, 430, 110, 240, 20];
const [OURS, PEER, INK] = ['#d6204b', '#aab2bd', '#24292f'];

const text = (x, y, content, attributes = '') => `<text x="${x}" y="${y}" ${attributes}>${content}</text>`;

/** Gives the SVG, or `undefined` if no charted lane was measured. */
export function chart(results) {
  const groups = groupsOf(results).filter(([group]) => !UNCHARTED.includes(group));
  if (groups.length === 0) return undefined;
  const shapes = [];
  const bottoms = [60, 60];
  groups.forEach(([group, members], index) => {
    const x = MARGIN + (index % 2) * COLUMN;
    let y = bottoms[index % 2] + ROW;
    shapes.push(text(x, y, headingOf(group), 'font-size="15" font-weight="bold"'));
    for (const lane of members) {
      const contenders = results.lanes[lane.name];
      shapes.push(...panel(lane, contenders, x, y + 28));
      y += 32 + Object.keys(contenders).length * ROW;
    }
    bottoms[index % 2] = y + MARGIN;
  });
  const size = `width="${2 * COLUMN + MARGIN}" height="${Math.max(...bottoms)}"`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="12" fill="${INK}">`,
    `<rect ${size} fill="#fff"/>`,
    text(MARGIN, 30, 'Client CPU per message, in µs. Shorter is better.', 'font-size="17" font-weight="bold"'),
    text(MARGIN, 50, 'Bars are medians and lines span the runs. Each lane has its own scale.'),
    ...shapes,
    '</svg>\n',
  ].join('\n');
}

function panel(lane, contenders, x, y) {
  const bars = Object.entries(contenders).map(([name, runs]) => ({ name, ...summarize(runs, 'cpuUs') }));
  const longest = Math.max(...bars.map((bar) => bar.max));
  const length = (value) => Math.round((value / longest) * BAR);
  const left = x + LABEL;
  return [
    text(x, y, lane.title, 'font-weight="bold"'),
    ...bars.flatMap(({ name, median, min, max }, index) => {
      const top = y + 8 + index * ROW;
      const fill = name === Object.keys(lane.contenders)[0] ? OURS : PEER;
      return [
        text(left - 8, top + 11, name, 'text-anchor="end"'),
        `<rect x="${left}" y="${top}" width="${length(median)}" height="14" fill="${fill}"/>`,
        `<path d="M${left + length(min)} ${top + 7}H${left + length(max)}" stroke="${INK}"/>`,
        text(left + length(max) + 6, top + 11, format(median)),
      ];
    }),
  ];
}
