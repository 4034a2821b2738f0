/** The small parts that every screen uses. */
import type { ComponentChildren } from 'preact';
import { useEffect } from 'preact/hooks';
import { formatAge, formatDate, formatNumber, visible } from '../lib/format.js';
import { live } from '../lib/overview.js';
import { Icon, type IconName } from './icon.js';

export type Tone = 'good' | 'warn' | 'bad' | 'info' | 'plain';

interface Parent {
  children?: ComponentChildren;
}

interface ButtonProps extends Parent {
  icon?: IconName;
  look?: 'primary' | 'danger' | 'destroy' | 'quiet';
  /** For a button whose text alone doesn't say what it acts on. */
  label?: string;
  disabled?: boolean;
  /** Without it, the button submits its form. */
  onClick?: () => void;
}

export function Button({ icon, look, label, disabled, onClick, children }: ButtonProps) {
  const type = onClick ? 'button' : 'submit';
  return (
    <button type={type} class={`button ${look ?? ''}`} aria-label={label} title={label} {...{ disabled, onClick }}>
      {icon && <Icon name={icon} />}
      {children}
    </button>
  );
}

export function Badge({ tone = 'plain', dot, children }: Parent & { tone?: Tone; dot?: boolean }) {
  return <span class={`badge ${tone} ${dot ? 'dotted' : ''}`}>{children}</span>;
}

export function Reason({ reason }: { reason: string | undefined }) {
  const tone = reason === undefined ? 'plain' : reason === 'failed' ? 'bad' : 'warn';
  return <Badge tone={tone}>{visible(reason ?? 'unknown')}</Badge>;
}

interface HeadingProps extends Parent {
  title: string;
  trail?: readonly (readonly [text: string, link: string])[];
  subtitle?: ComponentChildren;
}

export function Heading({ title, trail, subtitle, children }: HeadingProps) {
  useEffect(() => void (document.title = `${title} · AMQP console`), [title]);
  return (
    <header class="heading">
      <div>
        {trail && (
          <nav class="trail" aria-label="Breadcrumb">
            {trail.map(([text, link]) => (
              <a href={link}>{text}</a>
            ))}
          </nav>
        )}
        <h1>{title}</h1>
        {subtitle && <div class="subtitle">{subtitle}</div>}
      </div>
      <div class="buttons">{children}</div>
    </header>
  );
}

interface CardProps extends Parent {
  title: string;
  icon?: IconName;
  note?: ComponentChildren;
  tools?: ComponentChildren;
}

export function Card({ title, icon, note, tools, children }: CardProps) {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>
          {icon && <Icon name={icon} />}
          {title}
        </h2>
        {note && <span class="note">{note}</span>}
        {tools && <div class="buttons">{tools}</div>}
      </header>
      {children}
    </section>
  );
}

export function Empty({
  icon,
  tone = 'plain',
  title,
  children,
}: Parent & { icon: IconName; tone?: Tone; title: string }) {
  return (
    <div class={`empty ${tone}`}>
      <span class="halo">
        <Icon name={icon} />
      </span>
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Banner({ tone, title, children }: Parent & { tone: Tone; title: string }) {
  return (
    <div class={`banner ${tone}`} role={tone === 'bad' ? 'alert' : 'status'}>
      <Icon name="warning" />
      <div>
        <strong>{title}</strong>
        {children}
      </div>
    </div>
  );
}

export function Figure({ label, unit, children }: Parent & { label: string; unit?: string }) {
  return (
    <div class="figure">
      <dt>{label}</dt>
      <dd>
        {children}
        {unit && <small>{unit}</small>}
      </dd>
    </div>
  );
}

/** `tone` applies unless it is zero. */
export function Count({ value, tone }: { value: number | undefined; tone?: Tone }) {
  if (value === undefined) return <span class="count zero">–</span>;
  return <span class={`count ${value === 0 ? 'zero' : (tone ?? '')}`}>{formatNumber(value)}</span>;
}

/** By the server's clock, which the times come from. */
export function Ago({ at }: { at: number | undefined }) {
  if (at === undefined) return <span class="muted">unknown</span>;
  return <time title={formatDate(at)}>{formatAge((live.value.overview?.now ?? Date.now()) - at)}</time>;
}

export function ProgressBar({ label, value, max }: { label: string; value?: number; max?: number }) {
  const share = value === undefined || !max ? undefined : Math.round(Math.min(1, value / max) * 100);
  return (
    <div class={`bar ${share === undefined ? 'busy' : ''}`} role="progressbar" aria-label={label} aria-valuenow={share}>
      <i style={{ width: share === undefined ? undefined : `${share}%` }} />
    </div>
  );
}

export function Skeleton({ label }: { label: string }) {
  return (
    <div class="skeleton" role="status" aria-label={label}>
      <i />
      <i />
      <i />
      <i />
    </div>
  );
}
