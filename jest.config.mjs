import { availableParallelism } from 'node:os';

const swc = {
  jsc: {
    parser: { syntax: 'typescript', decorators: true },
    transform: { legacyDecorator: true, decoratorMetadata: true },
    keepClassNames: true,
    target: 'es2022',
  },
  module: { type: 'commonjs' },
};

const sources = {
  '^nestjs-amqp-kit$': '<rootDir>/libs/nest/index.ts',
  '^nestjs-amqp-kit/(amqp10|console|otel|outbox|stream|testing)$': '<rootDir>/libs/$1/index.ts',
  '^nestjs-amqp-kit/client$': '<rootDir>/libs/amqp091/client/index.ts',
  '/page-bundle\\.js$': '<rootDir>/libs/console/page-bundle.d.ts',
  '^(\\.{1,2}/.*)\\.js$': '$1',
};

const consolePage = { 'page-bundle\\.d\\.ts$': '<rootDir>/scripts/console-page.mjs' };

const base = {
  roots: ['<rootDir>/apps', '<rootDir>/libs', '<rootDir>/test'],
  testMatch: ['**/*.spec.ts'],
  transform: { ...consolePage, '\\.(ts|mjs)$': ['@swc/jest', swc] },
  moduleNameMapper: sources,
  setupFiles: ['reflect-metadata'],
  testEnvironment: '<rootDir>/test/support/jest-environment.mjs',
  reporters: ['default', '<rootDir>/test/support/skipped-reporter.mjs'],
  testTimeout: 30_000,
  // Tests mostly wait for the broker, so even two cores are worth two workers.
  maxWorkers: Math.max(2, Math.floor(availableParallelism() / 2)),
};

const withOwnBrokers = (folder) => ({
  testMatch: [`<rootDir>/test/${folder}/**/*.spec.ts`],
  testTimeout: 240_000,
  maxWorkers: 1,
});

/** The files of test/e2e that need nothing of RabbitMQ's own, such as a dead queue or a look through AMQP 0-9-1. */
const MODULE_TESTS_FOR_JMS = [
  ...['async-context', 'global-enhancers', 'log-fields', 'scopes'],
  // These bind a queue to an exchange, for which ActiveMQ Classic needs a containerId.
  ...(process.env.TEST_BROKER === 'artemis' ? ['handler-warnings', 'rpc-requests', 'wrapped-handlers'] : []),
].map((name) => `e2e/${name}`);

/** `TEST_SUITE` chooses one. */
const suites = {
  default: {
    testPathIgnorePatterns: [
      '/node_modules/',
      '<rootDir>/test/(chaos|cli|console|interop/peers|jms|outbox-suite|proton|security)/',
    ],
  },
  nest12: {
    testMatch: [
      'libs/{nest,testing}/**/*',
      'test/e2e/**/*',
      'test/interop/**/nest*',
      'test/testing/module',
      'test/support/nest-major',
    ].map((files) => `<rootDir>/${files}.spec.ts`),
    resolver: '<rootDir>/test/nest12/resolver.cjs',
    // Nest 12 and a part of its Fastify adapter are ESM only, which jest can load here only as transformed CommonJS.
    transform: { ...consolePage, '\\.(ts|m?js)$': ['@swc/jest', swc] },
    transformIgnorePatterns: ['/node_modules/(?!@nestjs/|@fastify/middie/|path-to-regexp/)'],
  },
  brokers: {
    testMatch: ['jms/*', 'brokers/table', 'otel/system', ...MODULE_TESTS_FOR_JMS].map(
      (files) => `<rootDir>/test/${files}.spec.ts`,
    ),
  },
  chaos: withOwnBrokers('chaos'),
  cli: withOwnBrokers('cli'),
  console: { testMatch: ['<rootDir>/test/console/**/*.spec.ts'], testTimeout: 120_000 },
  outbox: { ...withOwnBrokers('outbox-suite'), transformIgnorePatterns: ['/node_modules/', '/prisma-client/'] },
  peers: { testMatch: ['<rootDir>/test/interop/peers/*.spec.ts'], testTimeout: 90_000 },
  proton: { testMatch: ['<rootDir>/test/proton/**/*.spec.ts'] },
  security: withOwnBrokers('security'),
};

const suite = suites[process.env.TEST_SUITE ?? 'default'];
if (suite === undefined) throw new Error(`TEST_SUITE must be one of ${Object.keys(suites).join(', ')}.`);

export default { ...base, ...suite };
