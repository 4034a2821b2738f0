import { againstPeer } from '../report/targets.mjs';
import { consumingTraced } from '../workloads/traced.mjs';
import { consuming } from '../workloads/traffic.mjs';

export const order = 1.2;

const contenders = {
  'kit-nest': { load: () => import('../contenders/service/kit.mjs') },
  golevelup: { load: () => import('../contenders/service/golevelup.mjs') },
};

const lane = (name, title, kind = consuming) => ({
  ...kind,
  name: `service-${name}`,
  group: 'service',
  title,
  contenders,
  job: { json: true, [name]: true, warmUp: 40_000, count: 22_000 },
  seconds: 7,
  targets: [againstPeer('golevelup', 1)],
});

export const lanes = [
  lane('enhancers', 'ValidationPipe, guard, interceptor'),
  lane('contract', 'A zod schema'),
  lane('tracing', 'Tracing', consumingTraced),
];
