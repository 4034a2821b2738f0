import { useLayoutEffect, useRef } from 'preact/hooks';
import uPlot from 'uplot';
import { formatRate, formatTime } from '../lib/format.js';
import { useStore } from '../lib/store.js';
import { isDark } from '../lib/theme.js';

const MIN_SPAN_S = 30;
const FONT = '11px Inter, system-ui, sans-serif';
const compact = new Intl.NumberFormat('en-US', { notation: 'compact', maximumFractionDigits: 1 });

export interface Line {
  /** Also names its colour in the style sheet. */
  readonly name: 'handled' | 'retried' | 'parked' | 'ready' | 'retrying';
  /** The last belongs to the last time. `null` leaves a gap. */
  readonly values: readonly (number | null)[];
}

interface ChartProps {
  label: string;
  times: readonly number[];
  lines: readonly Line[];
  /** A full chart has axes and a legend. */
  size: 'row' | 'tile' | 'full';
}

export function Chart({ label, times, lines, size }: ChartProps) {
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | null>(null);
  const dark = useStore(isDark);
  const data: uPlot.AlignedData = [
    times.map((at) => at / 1000),
    ...lines.map(({ values }) => times.map((_, index) => values[index - times.length + values.length] ?? null)),
  ];

  useLayoutEffect(() => {
    const element = box.current as HTMLDivElement;
    const sizeOf = () => ({ width: element.clientWidth, height: element.clientHeight });
    const created = new uPlot({ ...sizeOf(), ...optionsFor(element, lines, size === 'full') }, data, element);
    const observer = new ResizeObserver(() => created.setSize(sizeOf()));
    observer.observe(element);
    plot.current = created;
    return () => {
      observer.disconnect();
      created.destroy();
    };
  }, [dark, lines.map(({ name }) => name).join()]);
  useLayoutEffect(() => plot.current?.setData(data), [times.at(-1), label]);

  return <div ref={box} class={`chart ${size}`} role="img" aria-label={label} />;
}

/** A canvas can't use the style sheet's colours, so they are read once for each theme. */
function optionsFor(
  element: Element,
  lines: readonly Line[],
  isFull: boolean,
): Omit<uPlot.Options, 'width' | 'height'> {
  const style = getComputedStyle(element);
  const colour = (name: string) => style.getPropertyValue(`--${name}`).trim();
  const axis = { show: isFull, stroke: colour('muted'), font: FONT, ticks: { show: false } };
  return {
    padding: isFull ? [10, 28, 0, 0] : [2, 0, 2, 0],
    cursor: { show: isFull, y: false, drag: { x: false, y: false } },
    legend: { show: isFull, markers: { width: 0, fill: (_, index) => colour(lines[index - 1]?.name ?? 'muted') } },
    scales: {
      x: {
        time: false,
        range: (_, min, max) => [Math.min(min ?? 0, (max ?? 0) - (isFull ? MIN_SPAN_S : 1)), max ?? 0],
      },
      y: { range: (_, __, max) => [0, Math.max(1, (max ?? 0) * 1.15)] },
    },
    axes: [
      {
        ...axis,
        size: 28,
        space: 90,
        incrs: [10, 15, 30, 60, 120, 300],
        grid: { show: false },
        values: (_, ticks) => ticks.map((seconds) => formatTime(seconds * 1000)),
      },
      {
        ...axis,
        size: 46,
        grid: { stroke: colour('line'), width: 1 },
        values: (_, ticks) => ticks.map((value) => compact.format(value)),
      },
    ],
    series: [
      { class: 'time', value: (_, seconds) => (seconds === null ? '' : formatTime(seconds * 1000)) },
      ...lines.map(({ name }): uPlot.Series => {
        const value: uPlot.Series.Value = (_, given) => (given === null ? '' : formatRate(given));
        const stroke = colour(name);
        return { label: name, stroke, fill: `${stroke}1f`, width: 1.5, points: { show: false }, value };
      }),
    ],
  };
}
