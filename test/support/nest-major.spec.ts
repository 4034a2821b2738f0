import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Injectable } from '@nestjs/common';
import { Test } from '@nestjs/testing';

const major = process.env.TEST_SUITE === 'nest12' ? 12 : 11;

describe(`the run on Nest ${major}`, () => {
  it.each(['common', 'core', 'microservices', 'platform-express', 'terminus', 'testing'])(
    'loads that major of @nestjs/%s',
    async (name) => {
      await import(`@nestjs/${name}`);
      const folder = dirname(require.resolve(`@nestjs/${name}`)).replace(/[\\/]dist$/, '');

      expect(JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')).version).toMatch(
        new RegExp(`^${major}\\.`),
      );
    },
  );

  it('injects by constructor type, so decorator metadata survives the transform', async () => {
    @Injectable()
    class Engine {}
    @Injectable()
    class Truck {
      constructor(readonly engine: Engine) {}
    }

    const module = await Test.createTestingModule({ providers: [Engine, Truck] }).compile();

    expect(module.get(Truck).engine).toBeInstanceOf(Engine);
  });
});
