import { relative } from 'node:path';

/** Lists what `describeBroker` skipped for want of a broker. */
export default class SkippedReporter {
  onRunComplete(_contexts, { testResults }) {
    const lines = testResults.flatMap(({ testFilePath, testResults: tests }) => {
      const skipped = tests.filter((test) => test.fullName.includes('[needs a broker]')).length;
      return skipped === 0 ? [] : [`  ${String(skipped).padStart(4)} in ${relative(process.cwd(), testFilePath)}`];
    });
    if (lines.length === 0) return;
    const rule = '!'.repeat(80);
    const advice = '"npm test" starts a broker where it can; AMQP_URL names one, and AMQP_STREAM_URL its stream port.';
    console.error(['', rule, 'TESTS WERE SKIPPED, because they need a broker:', ...lines, advice, rule].join('\n'));
  }
}
