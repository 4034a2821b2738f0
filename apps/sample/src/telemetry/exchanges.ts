/** Trucks publish `truck.{id}.{type}.{region}` to this topic exchange. */
export const TELEMETRY = 'fleet.telemetry';

/** Questions about a truck, such as `truck.{id}.position`, go to this one. */
export const QUERIES = 'fleet.queries';
