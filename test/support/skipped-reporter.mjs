import { relative } from 'node:path';

/** Lists what was skipped for want of a broker or a database. */
export default class SkippedReporter {
  onRunComplete(_contexts, { testResults }) {
    const lines = testResults.flatMap(({ testFilePath, testResults: tests }) => {
      const skipped = tests.filter((test) => /\[needs a (broker|database)\]/.test(test.fullName)).length;
      return skipped === 0 ? [] : [`  ${String(skipped).padStart(4)} in ${relative(process.cwd(), testFilePath)}`];
    });
    if (lines.length === 0) return;
    const rule = '!'.repeat(80);
    const advice = '"npm test" starts both where it can. Or set AMQP_URL, AMQP_STREAM_URL and DATABASE_URL.';
    console.error(
      ['', rule, 'TESTS WERE SKIPPED, because they need a broker or a database:', ...lines, advice, rule].join('\n'),
    );
  }
}
